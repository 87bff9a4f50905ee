//! Makes plans for callers that cannot reach the cluster.

fn main() -> std::process::ExitCode {
    gco_cfn::serve(module_path!(), gco_converge::functions::planner)
}
