//! Splits Amazon Resource Names.

/// The fields of an Amazon Resource Name. `region` and `account` may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arn<'a> {
    /// Such as `aws` or `aws-cn`.
    pub partition: &'a str,
    /// Such as `iam` or `eks`.
    pub service: &'a str,
    /// Empty for a global service, such as IAM.
    pub region: &'a str,
    /// The account's id. Empty for an S3 bucket.
    pub account: &'a str,
    /// All the rest, which may itself hold colons and slashes.
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    /// `None` if `text` is no ARN, or if its partition, service or resource is empty.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.strip_prefix("arn:")?.splitn(5, ':');
        let arn = Self {
            partition: fields.next()?,
            service: fields.next()?,
            region: fields.next()?,
            account: fields.next()?,
            resource: fields.next()?,
        };
        (!arn.partition.is_empty() && !arn.service.is_empty() && !arn.resource.is_empty()).then_some(arn)
    }
}
