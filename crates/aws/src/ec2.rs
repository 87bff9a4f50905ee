//! Calls EC2. The few calls are signed here, because its SDK crate takes longer to build than all the others.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_xml::decode::{Document, try_data};

use crate::{Aws, Error};

const CONTENT_TYPE: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn call(aws: &Aws, action: &str, parameters: &[(&str, &str)]) -> Result<String, Error> {
    let operation = &format!("ec2:{action}");
    let address = aws.endpoint("ec2") + "/";
    let body = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("Action", action), ("Version", "2016-11-15")].iter().chain(parameters))
        .finish();
    let headers = signed_headers(aws.credentials().await?, aws.region(), &address, &body)
        .map_err(|error| Error::invalid(format!("cannot sign {operation}: {error}")))?;

    let exchange = async {
        let request = reqwest::Client::builder().timeout(TIMEOUT).build()?.post(&address).body(body);
        let answer =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send().await?;
        Ok::<_, reqwest::Error>((answer.status(), answer.text().await?))
    };
    let (status, xml) = exchange.await.map_err(|error| Error::interrupted(operation, &error))?;
    if status.is_success() {
        return Ok(xml);
    }
    let (code, message) = (element(&xml, "Code", 3), element(&xml, "Message", 3));
    Err(Error::refused(operation, status.as_u16(), code.as_deref(), message.as_deref()))
}

fn signed_headers(
    credentials: Credentials,
    region: &str,
    address: &str,
    body: &str,
) -> Result<Vec<(String, String)>, Box<dyn std::error::Error>> {
    let identity = credentials.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("ec2");
    let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
    let request = SignableRequest::new(
        "POST",
        address,
        [CONTENT_TYPE].into_iter(),
        SignableBody::Bytes(body.as_bytes()),
    )?;
    let (signature, _) = sign(request, &params.into())?.into_parts();
    Ok(signature.headers().chain([CONTENT_TYPE]).map(|(name, value)| (name.into(), value.into())).collect())
}

/// The text of the first element of this name that lies no deeper than `depth`, the root being at 0.
pub(crate) fn element(xml: &str, name: &str, depth: usize) -> Option<String> {
    let mut document = Document::new(xml);
    loop {
        let start = document.next_start_element()?;
        if start.local() == name && start.depth() <= depth {
            return try_data(&mut document).ok().map(Into::into);
        }
    }
}
