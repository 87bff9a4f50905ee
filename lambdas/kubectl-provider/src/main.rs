//! Serves Kubernetes objects, charts, patches and values as custom resources.

fn main() -> std::process::ExitCode {
    // A template cannot take the names of variables as a parameter, so they arrive in one.
    let extra = std::env::var("EXTRA_ENVIRONMENT").unwrap_or_default();
    for (name, value) in
        extra.split(';').filter_map(|pair| pair.split_once('=')).filter(|(name, _)| !name.is_empty())
    {
        #[allow(unsafe_code)]
        // SAFETY: no other thread exists yet.
        unsafe {
            std::env::set_var(name, value);
        }
    }
    gco_cfn::serve(module_path!(), |aws| kubectl_provider::provider(&aws))
}
