//! Keys and certificates are random, so they are compared with Helm's by shape, and passed to Helm to use.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

use crate::judge::{assert_like_helm, helm_outputs, render, show};

const NAMES: &str = r#"(list "10.0.0.1" "::1") (list "a.example" "*.b.example")"#;

fn blocks(text: &[u8]) -> Vec<pem::Pem> {
    pem::parse_many(text).unwrap()
}

fn certificate(block: &pem::Pem) -> X509Certificate<'_> {
    X509Certificate::from_der(block.contents()).unwrap().1
}

/// All that is not random.
fn shape(block: &pem::Pem) -> String {
    if block.tag() != "CERTIFICATE" {
        return format!("{} of about {} bytes", block.tag(), (block.contents().len() + 8) / 32 * 32);
    }
    let parsed = certificate(block);
    let extensions = parsed.extensions().iter().map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(_) | ParsedExtension::AuthorityKeyIdentifier(_) => {
            format!("{} of {} bytes", extension.oid, extension.value.len())
        }
        _ => format!("{} {} {:?}", extension.oid, extension.critical, extension.value),
    });
    let days =
        (parsed.validity().not_after.timestamp() - parsed.validity().not_before.timestamp() + 60) / 86_400;
    let algorithms = (&parsed.signature_algorithm, &parsed.public_key().algorithm);
    let names = (parsed.subject().as_raw(), parsed.issuer().as_raw());
    format!("{names:?} {days} {algorithms:?} {:?}", extensions.collect::<Vec<_>>())
}

fn assert_signed_by(leaf: &pem::Pem, authority: &pem::Pem, algorithm: &'static dyn VerificationAlgorithm) {
    let (leaf, authority) = (certificate(leaf), certificate(authority));
    assert_eq!(leaf.issuer().as_raw(), authority.subject().as_raw());
    assert!(leaf.validity().is_valid());
    let key = UnparsedPublicKey::new(algorithm, &authority.public_key().subject_public_key.data);
    key.verify(leaf.tbs_certificate.as_ref(), &leaf.signature_value.data).unwrap();
}

/// Each chain is an authority, its key, a certificate that it signed, and that one's key.
#[test]
fn chains_look_like_helms_and_verify_whoever_made_the_authority() {
    let chain = |authority: &str, leaf: &str| {
        format!(
            "{{{{ $ca := {authority} }}}}{{{{ $c := {leaf} }}}}{{{{ print $ca.Cert $ca.Key $c.Cert $c.Key }}}}"
        )
    };
    let ed25519_leaf = format!(r#"genSignedCertWithKey "" {NAMES} 20000 $ca (genPrivateKey "ed25519")"#);
    let cases: [(_, &'static dyn VerificationAlgorithm); 3] = [
        (
            chain(r#"genCA "ca" 365"#, &format!(r#"genSignedCert "*.é" {NAMES} 30 $ca"#)),
            &signature::RSA_PKCS1_2048_8192_SHA256,
        ),
        (
            chain(r#"genCAWithKey "ca" 1 (genPrivateKey "ecdsa")"#, &ed25519_leaf),
            &signature::ECDSA_P256_SHA256_ASN1,
        ),
        (chain(r#"genCAWithKey "c_a" 1 (genPrivateKey "ed25519")"#, &ed25519_leaf), &signature::ED25519),
    ];
    let adopt = |chain: &[pem::Pem]| {
        let [cert, key] = [0, 1].map(|index| pem::encode(&chain[index]));
        let authority = format!("buildCustomCert (b64enc `{cert}`) (b64enc `{key}`)");
        format!("{{{{ $ca := {authority} }}}}{{{{ ({ed25519_leaf}).Cert }}}}")
    };
    let helms = helm_outputs(&cases.each_ref().map(|(template, _)| template.as_str())).unwrap();
    for ((template, algorithm), helms) in cases.iter().zip(helms) {
        let (ours, helms) = (blocks(&render(template).unwrap()), blocks(&helms));
        assert_eq!(ours.iter().map(shape).collect::<Vec<_>>(), helms.iter().map(shape).collect::<Vec<_>>());
        assert_signed_by(&ours[0], &ours[0], *algorithm);
        assert_signed_by(&ours[2], &ours[0], *algorithm);
        assert_signed_by(&blocks(&render(&adopt(&helms)).unwrap())[0], &helms[0], *algorithm);
        assert_signed_by(&blocks(&helm_outputs(&[&adopt(&ours)]).unwrap()[0])[0], &ours[0], *algorithm);
    }
}

#[test]
fn self_signed_certificates_look_like_helms() {
    let template = format!(
        r#"{{{{ (genSelfSignedCert "a" nil nil 1).Cert }}}}{{{{ (genSelfSignedCertWithKey "a" {NAMES} 1 (genPrivateKey "ecdsa")).Cert }}}}"#
    );
    let (ours, helms) =
        (blocks(&render(&template).unwrap()), blocks(&helm_outputs(&[&template]).unwrap()[0]));
    assert_eq!(ours.iter().map(shape).collect::<Vec<_>>(), helms.iter().map(shape).collect::<Vec<_>>());
    assert_signed_by(&ours[0], &ours[0], &signature::RSA_PKCS1_2048_8192_SHA256);
}

#[test]
fn helm_reads_our_large_keys_and_refuses_what_we_refuse() {
    let key =
        |kind| String::from_utf8(render(&format!("{{{{ genPrivateKey `{kind}` }}}}")).unwrap()).unwrap();
    let (rsa, dsa) = (key("rsa"), key("dsa"));
    assert_eq!(blocks(rsa.as_bytes())[0].contents().len() / 100, 23, "4096 bits");
    let small = r#"(genPrivateKey "ed25519")"#;
    let authority = format!(r#"(genCAWithKey "ca" 1 {small})"#);
    let cases = [
        format!(r#"(genCAWithKey "ca" 1 `{rsa}`).Key"#),
        format!("(buildCustomCert (b64enc {authority}.Cert) (b64enc `{dsa}`)).Key"),
        format!("typeOf {authority}"),
        format!("{authority} | toJson | fromJson | keys | sortAlpha"),
        format!(
            r#"genSignedCertWithKey "a" nil nil 1 (buildCustomCert (b64enc {authority}.Cert) (b64enc {small})) {small}"#
        ),
        r#"genSelfSignedCert "a" (list "host") nil 1"#.into(),
        r#"genSelfSignedCert "a" nil (list 1) 1"#.into(),
        r#"genSelfSignedCert "a" nil (splitList "," "a") 1"#.into(),
        r#"genSignedCert "a" nil nil 1 dict"#.into(),
        r#"genCA "a" .Values.three"#.into(),
        r#"genCAWithKey "a" 1 "key""#.into(),
        r#"buildCustomCert "YQ==" "YQ==""#.into(),
    ];
    assert_like_helm(&cases.map(|case| show(&case)));
}
