//! "Not done yet", as a value and as something that `?` passes up.

/// How far resumable work got before its deadline.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Progress<T> {
    /// The work is finished.
    Done(T),
    /// Call again with the same arguments. The text tells the user what is awaited.
    Pending(String),
}

impl<T> Progress<T> {
    /// Turns the result of a function that uses `?` for waits into what a public function returns.
    pub fn of<E>(result: Resumable<T, E>) -> Result<Self, E> {
        match result {
            Ok(value) => Ok(Self::Done(value)),
            Err(Stop::Pending(awaited)) => Ok(Self::Pending(awaited)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// The finished value, or a [`Pending`] for `?` to pass up: `cluster.wait(..).await?.done()?`.
    pub fn done(self) -> Result<T, Pending> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Pending(awaited) => Err(Pending(awaited)),
        }
    }

    /// Converts the finished value.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Progress<U> {
        self.done()
            .map_or_else(|pending| Progress::Pending(pending.0), |value| Progress::Done(convert(value)))
    }

    /// Whether nothing is left to wait for.
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }
}

/// The result of resumable work in which `?` passes up both errors and waits.
pub type Resumable<T, E> = Result<T, Stop<E>>;

/// Why resumable work returned before it was done.
// It must not implement `Error`: the conversion from every error would then overlap `From<T> for T`.
#[derive(Debug)]
pub enum Stop<E> {
    /// The deadline came first. The text tells the user what is awaited.
    Pending(String),
    /// An error, which may be transient.
    Failed(E),
}

/// What unfinished work awaits, on its way from [`Progress::done`] to a [`Stop`].
#[derive(Debug)]
pub struct Pending(pub String);

impl<E> From<Pending> for Stop<E> {
    fn from(pending: Pending) -> Self {
        Self::Pending(pending.0)
    }
}

impl<E: From<F>, F: std::error::Error> From<F> for Stop<E> {
    fn from(error: F) -> Self {
        Self::Failed(error.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn double(text: &str, ready: Progress<()>) -> Resumable<u8, std::num::ParseIntError> {
        let number: u8 = text.parse()?;
        ready.done()?;
        Ok(number * 2)
    }

    #[test]
    fn the_question_mark_passes_up_both_waits_and_errors() {
        assert_eq!(Progress::of(double("2", Progress::Done(()))), Ok(Progress::Done(4)));
        let pending = Progress::of(double("2", Progress::Pending("a pod".into())));
        assert_eq!(pending, Ok(Progress::Pending("a pod".into())));
        assert!(Progress::of(double("x", Progress::Done(()))).is_err());
    }
}
