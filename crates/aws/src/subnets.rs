//! Tells where a subnet's default route leads.

use aws_smithy_xml::decode::{Document, try_data};

use crate::ec2::call;
use crate::{Aws, Error};

/// A subnet's way out, from the best for a Lambda function to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Egress {
    /// A NAT or transit gateway, or an appliance.
    Private,
    /// It has no default route, so only VPC endpoints serve it.
    None,
    /// It serves only what has a public address, which a function never has.
    InternetGateway,
}

/// One answer for each of the VPC's `subnets`. The calls are not retried.
pub async fn egress(aws: &Aws, vpc_id: &str, subnets: &[String]) -> Result<Vec<Egress>, Error> {
    let table = async |name, value| {
        let filters = [
            ("Filter.1.Name", "vpc-id"),
            ("Filter.1.Value.1", vpc_id),
            ("Filter.2.Name", name),
            ("Filter.2.Value.1", value),
        ];
        Ok::<_, Error>(default_route(&call(aws, "DescribeRouteTables", &filters).await?))
    };
    let (main, mut found) = (table("association.main", "true").await?, Vec::new());
    for subnet in subnets {
        found.push(table("association.subnet-id", subnet).await?.or(main).unwrap_or(Egress::None));
    }
    Ok(found)
}

/// `None` if the answer has no route table.
fn default_route(xml: &str) -> Option<Egress> {
    // The root, the set of tables, a table, its set of routes, and a route.
    const ROUTE_DEPTH: usize = 4;
    let (mut document, mut has_table, mut routes) = (Document::new(xml), false, Vec::<Vec<String>>::new());
    while let Some(start) = document.next_start_element() {
        match start.local() {
            "routeTableId" => has_table = true,
            "item" if start.depth() == ROUTE_DEPTH => routes.push(Vec::new()),
            "destinationCidrBlock" | "gatewayId" | "state" => {
                let text = try_data(&mut document).unwrap_or_default();
                routes.last_mut().into_iter().for_each(|route| route.push(text.to_string()));
            }
            _ => {}
        }
    }
    let has = |route: &[String], start| route.iter().any(|text| text.starts_with(start));
    has_table.then(|| match routes.iter().find(|route| has(route, "0.0.0.0/0") && !has(route, "blackhole")) {
        Some(route) if has(route, "igw-") => Egress::InternetGateway,
        Some(_) => Egress::Private,
        None => Egress::None,
    })
}
