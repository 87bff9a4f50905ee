//! Finds the AWS partition of a region.

/// A group of regions with its own accounts, ARN prefix and domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// As in ARNs: `aws`, `aws-cn`.
    pub name: &'static str,
    /// As in endpoints: `amazonaws.com`, `amazonaws.com.cn`.
    pub dns_suffix: &'static str,
}

const BY_REGION_PREFIX: [(&str, &str, &str); 7] = [
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
];

impl Partition {
    /// The `aws` partition.
    pub const COMMERCIAL: Self = Self { name: "aws", dns_suffix: "amazonaws.com" };

    /// As in the SDKs, an unknown region is taken for a commercial one.
    pub fn of_region(region: &str) -> Self {
        BY_REGION_PREFIX
            .iter()
            .find(|(prefix, ..)| region.starts_with(prefix))
            .map_or(Self::COMMERCIAL, |&(_, name, dns_suffix)| Self { name, dns_suffix })
    }
}
