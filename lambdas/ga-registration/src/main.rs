//! Publishes the Gateway's endpoint. With `GCO_ROLE=guard`, outside the VPC, it is the delete guard instead.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::ga_registration)
}
