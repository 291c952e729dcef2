//! An authority of the test's own, and a certificate for loopback that it signed.

use std::process::Command;

use tempfile::TempDir;

pub struct Certificates(TempDir);

impl Certificates {
    /// Makes `ca.pem`, and `cert.pem` with `key.pem`, which serve a server and a client alike.
    pub fn issue() -> Self {
        let dir = tempfile::tempdir().expect("a temporary folder can be made");
        let key = "-newkey rsa:2048 -nodes";
        let names = "subjectAltName=IP:127.0.0.1,DNS:localhost\n";
        let authority = "[req]\ndistinguished_name=dn\nx509_extensions=ca\n[dn]\n[ca]\nbasicConstraints=critical,CA:true\n";
        for (file, text) in [("names", names), ("authority", authority)] {
            std::fs::write(dir.path().join(file), text).expect("the folder is writable");
        }
        for args in [
            format!("req -config authority -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem"),
            format!("req -config authority {key} -subj /CN=weir -keyout key.pem -out request"),
            "x509 -req -in request -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 -extfile names -out cert.pem".to_owned(),
        ] {
            let mut openssl = Command::new("openssl");
            let ran = openssl.args(args.split(' ')).current_dir(&dir).output();
            let ran = ran.expect("openssl is installed");
            assert!(ran.status.success(), "{ran:?}");
        }
        Self(dir)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }
}
