//! What `init` refuses before it looks at the host. `tests/host` has the rest.

use lab::Sandbox;

#[test]
fn init_refuses_to_set_up_anything_but_the_unit() {
    let sandbox = Sandbox::default();
    for command in ["init --yes", "init --enforce", "init --undo"] {
        sandbox.cli(&format!("{command} --state-dir state")).fails_with("leave out --config");
    }
}
