//! Completions and manual pages, through the binary.

use std::process::Command;

fn weir(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_weir"))
        .args(args)
        .output()
        .expect("weir starts");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn bash_completes_a_command() {
    let script = weir(&["completions", "bash"])
        + "\nCOMP_WORDS=(weir expl) COMP_CWORD=1; _weir weir expl weir; echo $COMPREPLY";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    assert_eq!(
        Command::new("bash")
            .arg(file.path())
            .output()
            .unwrap()
            .stdout,
        b"explain\n"
    );
}

#[test]
fn each_command_has_a_manual_page() {
    assert!(weir(&["man"]).contains(".TH weir 1"));
    let folder = tempfile::tempdir().unwrap();
    weir(&["man", "--into", folder.path().to_str().unwrap()]);
    assert!(
        std::fs::read_to_string(folder.path().join("weir-jobs.1"))
            .unwrap()
            .contains("watch")
    );
}
