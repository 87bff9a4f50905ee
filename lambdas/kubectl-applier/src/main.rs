//! Applies, validates and removes manifests.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::kubectl_applier)
}
