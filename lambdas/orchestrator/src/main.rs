//! Starts a convergence run for a stack create or update, and concludes it.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::orchestrator)
}
