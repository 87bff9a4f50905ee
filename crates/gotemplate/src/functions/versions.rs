//! `semver`, its methods, and `semverCompare`.

use std::cmp::Ordering;

use crate::Param::{self, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::semver::{self, Constraints, Version};
use crate::{Args, Fault, Function as F, Object, Value, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("semver", &[Str], |a| {
        let original = a.text(0).into_owned();
        Ok(Value::object(Semver { version: Version::parse(&original)?, original, pointer: true }))
    }),
    F::new("semverCompare", &[Str, Str], |a| {
        limits::spend(4 + a.bytes(0).len())?;
        Ok(Constraints::parse(&a.text(0))?.matches(&Version::parse(&a.text(1))?).into())
    }),
];

impl From<semver::Error> for Fault {
    fn from(error: semver::Error) -> Self {
        match error {
            // The range may come from a value.
            semver::Error::InvalidConstraint(_) => "improper constraint".into(),
            other => other.to_string().into(),
        }
    }
}

#[derive(Default)]
struct Semver {
    version: Version,
    original: String,
    /// `semver` returns a pointer; the methods that derive a version return a struct, which has fewer methods.
    pointer: bool,
}

const POINTER: &str = "*semver.Version";
const OTHER: &[Param] = &[Param::Object(POINTER)];
const POINTER_ONLY_METHODS: usize = 7;

static METHODS: &[F] = &[
    F::new("Original", &[], |a| Ok(a.this::<Semver>()?.original.as_str().into())),
    F::new("Compare", OTHER, |a| Ok(Value::int(compare(a)? as i64))),
    F::new("Equal", OTHER, |a| Ok((!a.value(0).is_nil() && compare(a)?.is_eq()).into())),
    F::new("LessThan", OTHER, |a| Ok(compare(a)?.is_lt().into())),
    F::new("LessThanEqual", OTHER, |a| Ok(compare(a)?.is_le().into())),
    F::new("GreaterThan", OTHER, |a| Ok(compare(a)?.is_gt().into())),
    F::new("GreaterThanEqual", OTHER, |a| Ok(compare(a)?.is_ge().into())),
    F::new("Major", &[], |a| Ok(this(a)?.major.into())),
    F::new("Minor", &[], |a| Ok(this(a)?.minor.into())),
    F::new("Patch", &[], |a| Ok(this(a)?.patch.into())),
    F::new("Prerelease", &[], |a| Ok(this(a)?.prerelease.as_str().into())),
    F::new("Metadata", &[], |a| Ok(this(a)?.metadata.as_str().into())),
    F::new("String", &[], |a| Ok(this(a)?.to_string().into())),
    F::new("Value", &[], |a| Ok(this(a)?.to_string().into())),
    F::new("IncMajor", &[], |a| increment(a, |v| Some([v.major.checked_add(1)?, 0, 0]))),
    F::new("IncMinor", &[], |a| increment(a, |v| Some([v.major, v.minor.checked_add(1)?, 0]))),
    F::new("IncPatch", &[], |a| {
        increment(a, |v| Some([v.major, v.minor, v.patch.checked_add(v.prerelease.is_empty().into())?]))
    }),
    F::new("SetPrerelease", &[Str], |a| derive(Version { prerelease: a.text(0).into(), ..this(a)?.clone() })),
    F::new("SetMetadata", &[Str], |a| derive(Version { metadata: a.text(0).into(), ..this(a)?.clone() })),
];

impl Object for Semver {
    fn type_name(&self) -> &'static str {
        if self.pointer { POINTER } else { &POINTER[1..] }
    }

    fn methods(&self) -> &'static [F] {
        if self.pointer { METHODS } else { &METHODS[POINTER_ONLY_METHODS..] }
    }

    fn string(&self) -> Option<String> {
        Some(self.version.to_string())
    }

    fn lossy_copy(&self) -> Option<Value> {
        Some(Value::object(Self { pointer: self.pointer, ..Self::default() }))
    }

    fn marshal_text(&self) -> Option<String> {
        self.string()
    }
}

fn this(args: Args<'_>) -> Result<&Version, Fault> {
    Ok(&args.this::<Semver>()?.version)
}

fn compare(args: Args) -> Result<Ordering, Fault> {
    Ok(this(args)?.cmp(&args.object::<Semver>(0)?.version))
}

fn increment(args: Args, next: fn(&Version) -> Option<[u64; 3]>) -> CallResult {
    let Some([major, minor, patch]) = next(this(args)?) else {
        bail!("version increment would overflow uint64")
    };
    derive(Version { major, minor, patch, prerelease: String::new(), metadata: String::new() })
}

fn derive(version: Version) -> CallResult {
    let original = version.to_string();
    if Version::parse(&original)? != version {
        bail!("invalid prerelease string");
    }
    Ok(Value::object(Semver { version, original, pointer: false }))
}
