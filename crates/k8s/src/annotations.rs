//! The annotations that several modules read or write on objects.

/// With the value `"true"`, lets an object be deleted and made anew when an immutable field changes.
pub const RECREATE_ANNOTATION: &str = "gco.io/recreate";

/// On an object that existed before gco took it over. It follows the object from holder to holder.
pub const ADOPTED_ANNOTATION: &str = "gco.io/adopted";

/// With the value `"true"`, lets an object be deleted although it holds data.
pub const DELETE_DATA_ANNOTATION: &str = "gco.io/delete-data";

/// Names the set that last applied an object, which alone may delete it.
pub(crate) const OWNER_ANNOTATION: &str = "gco.io/owner";
/// A keyed hash of the object as last applied. It lands in the same write as the object, so it cannot lie.
pub(crate) const DIGEST_ANNOTATION: &str = "gco.io/digest";
/// On an object that a set with a custodian made, so that a lost inventory can tell it from one that was adopted.
pub(crate) const CREATED_ANNOTATION: &str = "gco.io/created";
