//! Faults that tests place inside Weir. A release build holds none of this.
//!
//! `WEIR_FAULTS` names a folder. A file there that is named for a step holds how many times the
//! process passes that step before it dies at it. With a file `unfenced`, an owner that has been
//! replaced carries on.

pub use switches::*;

#[cfg(debug_assertions)]
mod switches {
    use std::path::PathBuf;
    use std::sync::LazyLock;
    use std::{env, fs, process};

    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::var_os("WEIR_FAULTS").map(PathBuf::from));

    /// Marks the end of one step of "commit, then act".
    pub fn after(step: &str) {
        let Some(file) = FOLDER.as_ref().map(|folder| folder.join(step)) else {
            return;
        };
        match fs::read_to_string(&file).map(|passes| passes.parse::<u32>()) {
            Ok(Ok(0)) => {
                let _ = fs::remove_file(file);
                // No destructor runs, so nothing more is flushed or sent.
                process::exit(137)
            }
            Ok(Ok(passes)) => drop(fs::write(file, (passes - 1).to_string())),
            _ => {}
        }
    }

    pub fn is_fenced() -> bool {
        let unfenced = FOLDER.as_ref().map(|folder| folder.join("unfenced"));
        !unfenced.is_some_and(|file| file.exists())
    }
}

#[cfg(not(debug_assertions))]
mod switches {
    pub fn after(_step: &str) {}

    pub fn is_fenced() -> bool {
        true
    }
}
