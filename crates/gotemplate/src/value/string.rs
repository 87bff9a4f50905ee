//! Go's string: immutable bytes that need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use crate::limits;

/// Strings up to this many bytes are stored without allocating, which covers most keys and scalars.
const INLINE: usize = 22;
/// The reference counts and the allocator's header.
const OVERHEAD: usize = 32;

/// A Go string: immutable bytes that need not be UTF-8. Cloning one is cheap.
#[derive(Clone)]
pub struct Str(Repr);

#[derive(Clone)]
enum Repr {
    Inline(u8, [u8; INLINE]),
    Shared(Shared),
}

#[derive(Clone)]
struct Shared(Rc<[u8]>);

impl Drop for Shared {
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) == 1 {
            limits::free(self.0.len() + OVERHEAD);
        }
    }
}

impl Str {
    /// The text, with U+FFFD for bytes that are not UTF-8.
    pub fn to_text(&self) -> Cow<'_, str> {
        crate::text::lossy(self)
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Repr::Shared(shared) => &shared.0,
        }
    }
}

impl From<&[u8]> for Str {
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= INLINE {
            let mut inline = [0; INLINE];
            inline[..bytes.len()].copy_from_slice(bytes);
            return Self(Repr::Inline(bytes.len() as u8, inline));
        }
        limits::reserve(bytes.len() + OVERHEAD);
        Self(Repr::Shared(Shared(bytes.into())))
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        text.as_bytes().into()
    }
}

impl AsRef<[u8]> for Str {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Str {}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.to_text().fmt(formatter)
    }
}
