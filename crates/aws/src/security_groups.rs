//! Finds and deletes EC2 security groups.

use crate::ec2::{call, element};
use crate::{Aws, Error, NoneIf};

/// The id of the VPC's group of this name, if there is one. The call is not retried.
pub async fn find(aws: &Aws, vpc_id: &str, name: &str) -> Result<Option<String>, Error> {
    let filters = [
        ("Filter.1.Name", "vpc-id"),
        ("Filter.1.Value.1", vpc_id),
        ("Filter.2.Name", "group-name"),
        ("Filter.2.Value.1", name),
    ];
    // A deeper `groupId` belongs to one of the group's rules, and names another group.
    Ok(element(&call(aws, "DescribeSecurityGroups", &filters).await?, "groupId", 3))
}

/// Succeeds too if the group is gone already. The call is not retried.
pub async fn delete(aws: &Aws, id: &str) -> Result<(), Error> {
    call(aws, "DeleteSecurityGroup", &[("GroupId", id)]).await.none_if("InvalidGroup.NotFound").map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_not_mistaken_for_one_that_its_rules_name() {
        let rules = "<ipPermissions><item><groups><item><groupId>sg-other</groupId></item></groups></item></ipPermissions>";
        let xml = format!(
            "<R><securityGroupInfo><item>{rules}<groupId>sg-own</groupId></item></securityGroupInfo></R>"
        );
        assert_eq!(element(&xml, "groupId", 3).as_deref(), Some("sg-own"));
        assert_eq!(element("<R><securityGroupInfo/></R>", "groupId", 3), None);
    }
}
