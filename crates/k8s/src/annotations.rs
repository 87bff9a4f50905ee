//! The annotations that several modules read or write on objects.

/// With the value `"true"`, lets an object be deleted and made anew when an immutable field changes.
pub const RECREATE_ANNOTATION: &str = "gco.io/recreate";

/// Marks an object that existed before gco took it over. It stays when another release or set takes the object.
pub const ADOPTED_ANNOTATION: &str = "gco.io/adopted";

/// With the value `"true"`, lets an object be deleted although it holds data.
pub const DELETE_DATA_ANNOTATION: &str = "gco.io/delete-data";

/// Names the set that last applied an object, which alone may delete it.
pub(crate) const OWNER_ANNOTATION: &str = "gco.io/owner";
/// A keyed hash of the object as last applied. It is part of that same write, so a crash cannot leave it stale.
pub(crate) const DIGEST_ANNOTATION: &str = "gco.io/digest";
/// Marks an object that a set with a custodian made. If the inventory is lost, this shows that it was not adopted.
pub(crate) const CREATED_ANNOTATION: &str = "gco.io/created";
