//! Any crate's error, reduced to what a resource needs to know.

#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub transient: bool,
}

impl Failure {
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self { message: message.to_string(), transient: false }
    }
}

macro_rules! convert {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self { message: error.to_string(), transient: error.is_transient() }
            }
        }
    )*};
}

convert!(gco_aws::Error, gco_k8s::Error, gco_release::Error, gco_source::Error);
