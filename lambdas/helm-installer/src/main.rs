//! Installs, validates and removes Helm releases.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::helm_installer)
}
