//! The bounds on a render, and the meter that enforces them.
//!
//! Values never leave their thread, so the meter is thread-local. That lets a value subtract its memory when
//! it is dropped, and a function count its steps, without being passed a context.

use std::cell::Cell;

const MIB: usize = 1 << 20;

/// Steps in all executions of one template set. A step is one command, loop iteration or value visited; bulk
/// work and key generation count as the steps that would take as long.
pub const MAX_STEPS: u64 = 20_000_000;
/// Bytes of output from all executions of one template set.
pub const MAX_OUTPUT: usize = 64 * MIB;
/// Bytes in one string.
pub const MAX_STRING: usize = 16 * MIB;
/// Bytes held at one time by values and parsed templates.
pub const MAX_MEMORY: usize = 96 * MIB;
/// Template calls, blocks and parentheses open at one time while executing.
pub const MAX_EXECUTION_DEPTH: usize = 10_000;
/// Blocks and parentheses nested in the text of one template.
pub const MAX_SYNTAX_DEPTH: usize = 500;
/// Levels of a value that is printed, encoded, copied, merged or compared.
pub const MAX_VALUE_DEPTH: usize = 1_000;

const BYTES_PER_STEP: usize = 64;
/// The size of a `Value`. An assertion beside that type keeps this true.
pub(crate) const VALUE_BYTES: usize = 24;

/// The limit that a template passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    /// [`MAX_STEPS`]
    #[error("the limit of {MAX_STEPS} template steps was exceeded; look for a runaway loop")]
    Steps,
    /// [`MAX_OUTPUT`]
    #[error("the limit of {} MiB on template output was exceeded", MAX_OUTPUT / MIB)]
    Output,
    /// [`MAX_STRING`]
    #[error("the limit of {} MiB on the size of a template string was exceeded", MAX_STRING / MIB)]
    String,
    /// [`MAX_MEMORY`]
    #[error("the limit of {} MiB on template memory was exceeded", MAX_MEMORY / MIB)]
    Memory,
    /// [`MAX_EXECUTION_DEPTH`]
    #[error("the template depth limit of {MAX_EXECUTION_DEPTH} was exceeded; look for endless recursion")]
    ExecutionDepth,
    /// [`MAX_SYNTAX_DEPTH`]
    #[error("the depth limit of {MAX_SYNTAX_DEPTH} nested blocks and parentheses was exceeded")]
    SyntaxDepth,
    /// [`MAX_VALUE_DEPTH`]
    #[error("the value depth limit of {MAX_VALUE_DEPTH} was exceeded; look for a map that contains itself")]
    ValueDepth,
    /// A regular expression is over 64 KiB as text, or 4 MiB once compiled.
    #[error("the size limit on a regular expression was exceeded")]
    Regex,
    /// One of `gco_yaml`'s limits, while reading or writing YAML.
    #[error("a YAML limit on depth, aliases or size was exceeded")]
    Yaml,
}

thread_local! {
    static STEPS: Cell<u64> = const { Cell::new(0) };
    static RESERVED: Cell<usize> = const { Cell::new(0) };
}

/// Sets the step count and returns the one it replaces.
pub(crate) fn swap_steps(steps: u64) -> u64 {
    STEPS.replace(steps)
}

/// Counts `steps` against [`MAX_STEPS`]. Added functions and methods whose work grows with their input should
/// call this.
#[inline]
pub fn spend(steps: usize) -> Result<(), Limit> {
    let total = STEPS.get().saturating_add(steps as u64);
    STEPS.set(total);
    if total > MAX_STEPS { Err(Limit::Steps) } else { Ok(()) }
}

/// Pays for copying or searching bytes.
#[inline]
pub(crate) fn spend_bytes(bytes: usize) -> Result<(), Limit> {
    spend(bytes / BYTES_PER_STEP)
}

/// Pays for looking at each byte in turn, as a parser or an escaper does.
#[inline]
pub(crate) fn spend_scan(bytes: usize) -> Result<(), Limit> {
    spend(bytes / 8)
}

#[inline]
pub(crate) fn reserve(bytes: usize) {
    RESERVED.set(RESERVED.get().saturating_add(bytes));
}

#[inline]
pub(crate) fn free(bytes: usize) {
    RESERVED.set(RESERVED.get().saturating_sub(bytes));
}

/// Checks that `bytes` more would fit in memory.
#[inline]
pub(crate) fn check_memory(bytes: usize) -> Result<(), Limit> {
    if RESERVED.get().saturating_add(bytes) > MAX_MEMORY { Err(Limit::Memory) } else { Ok(()) }
}

/// Checks that a list of `len` values would fit in memory.
pub fn check_list(len: usize) -> Result<(), Limit> {
    check_memory(len.saturating_mul(VALUE_BYTES))
}

#[inline]
pub(crate) fn check_string(len: usize) -> Result<(), Limit> {
    if len > MAX_STRING { Err(Limit::String) } else { Ok(()) }
}

/// Memory counted against the limit until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Reservation(usize);

impl Reservation {
    pub(crate) fn add(&mut self, bytes: usize) -> Result<(), Limit> {
        self.0 += bytes;
        reserve(bytes);
        check_memory(0)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        free(self.0);
    }
}

/// Runs `work` at recursion level `depth`, on a new stack segment if this one is nearly full.
#[inline]
pub(crate) fn with_stack<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    // The stack is checked at every fourth level. 1 MiB is enough for four levels plus the deepest library
    // call, which is compiling a regex in a debug build.
    if depth.is_multiple_of(4) { stacker::maybe_grow(MIB, 4 * MIB, work) } else { work() }
}

/// Visits the children of a value at `depth`; `work` gets their depth.
pub(crate) fn descend<T, E: From<Limit>>(
    depth: usize,
    children: usize,
    work: impl FnOnce(usize) -> Result<T, E>,
) -> Result<T, E> {
    if depth >= MAX_VALUE_DEPTH {
        return Err(Limit::ValueDepth.into());
    }
    spend(1 + children)?;
    with_stack(depth + 1, || work(depth + 1))
}
