//! Removes the add-ons when their stack is deleted.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::teardown)
}
