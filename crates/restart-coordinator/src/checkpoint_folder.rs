//! Looks for a run's newest checkpoint where Flink no longer says which that is.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt as _};
use url::Url;
use weir_core::coordination::checkpoint_number;

/// Flink writes this file last, so a checkpoint without it is incomplete.
const METADATA: &str = "_metadata";
const TIMEOUT: Duration = Duration::from_mins(1);

type Options = BTreeMap<String, String>;

/// A kind of object store, and how the environment gives access to it.
struct Cloud {
    /// As Flink writes them. The first is the one that the client knows.
    schemes: &'static [&'static str],
    prefix: &'static str,
    /// Each is a set of variables, after the prefix, that is enough by itself. With none of them
    /// the client would ask the metadata service of whatever network it is in.
    credentials: &'static [&'static [&'static str]],
}

const CLOUDS: [Cloud; 3] = [
    Cloud {
        schemes: &["s3", "s3a", "s3p"],
        prefix: "AWS_",
        credentials: &[
            &["ACCESS_KEY_ID", "SECRET_ACCESS_KEY"],
            &["WEB_IDENTITY_TOKEN_FILE", "ROLE_ARN"],
        ],
    },
    Cloud {
        schemes: &["gs"],
        prefix: "GOOGLE_",
        credentials: &[
            &["APPLICATION_CREDENTIALS"],
            &["SERVICE_ACCOUNT"],
            &["SERVICE_ACCOUNT_KEY"],
        ],
    },
    Cloud {
        schemes: &["abfss", "abfs", "wasb", "wasbs"],
        prefix: "AZURE_",
        credentials: &[
            &["STORAGE_ACCOUNT_KEY"],
            &["STORAGE_SAS_KEY"],
            &["CLIENT_ID", "TENANT_ID", "CLIENT_SECRET"],
            &["CLIENT_ID", "TENANT_ID", "FEDERATED_TOKEN_FILE"],
        ],
    },
];

impl Cloud {
    fn options(
        &self,
        mut variables: Options,
        instance_credentials: bool,
    ) -> anyhow::Result<Options> {
        let prefix = self.prefix;
        variables.retain(|name, value| name.starts_with(prefix) && !value.is_empty());
        let has = |name: &&str| variables.contains_key(&format!("{prefix}{name}"));
        let has_credentials = self.credentials.iter().any(|set| set.iter().all(has));
        let endpoint = variables
            .iter()
            .find(|(name, _)| name.starts_with("AWS_ENDPOINT"));
        let in_clear = endpoint.map(|(_, url)| url.starts_with("http://"));
        if !has_credentials && !instance_credentials {
            let names = self.credentials[0]
                .iter()
                .map(|name| format!("{prefix}{name}"));
            ensure!(
                in_clear.is_some(),
                "Weir has no credentials for it; set {}, or `weir.object-store.instance-credentials`",
                names.collect::<Vec<_>>().join(" and ")
            );
            variables.insert("AWS_SKIP_SIGNATURE".to_owned(), "true".to_owned());
        }
        if in_clear == Some(true) {
            variables.insert("AWS_ALLOW_HTTP".to_owned(), "true".to_owned());
        }
        Ok(variables)
    }
}

pub(crate) fn environment() -> Options {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    std::env::vars_os().filter_map(text).collect()
}

/// The newest complete checkpoint in a folder, which may be local or in an object store that the
/// environment's `variables` give access to.
pub async fn newest(
    folder: &str,
    variables: Options,
    instance_credentials: bool,
) -> anyhow::Result<Option<String>> {
    let (store, path) = open(folder, variables, instance_credentials)?;
    let number = tokio::time::timeout(TIMEOUT, highest_complete(&*store, &path));
    let number = number.await.context("it did not answer in time")?;
    // The client's errors name the request, whose query may hold a signature.
    let number = number.map_err(|error| {
        let words = error.to_string();
        let words = words
            .split(' ')
            .map(|word| word.split('?').next().unwrap_or(word));
        anyhow!("{:.300}", words.collect::<Vec<_>>().join(" "))
    })?;
    // An object store has no empty folders, so nothing shows that this is the one that Flink uses.
    ensure!(
        number.is_some() || folder.starts_with("file:"),
        "it holds no complete checkpoint"
    );
    Ok(number.map(|number| format!("{folder}/chk-{number}")))
}

fn open(
    folder: &str,
    variables: Options,
    instance_credentials: bool,
) -> anyhow::Result<(Box<dyn ObjectStore>, Path)> {
    let mut url = Url::parse(folder)?;
    if url.scheme() == "file" {
        let local = url
            .to_file_path()
            .map_err(|()| anyhow!("it is on another host"))?;
        let store = LocalFileSystem::new_with_prefix(local)
            .map_err(|_| anyhow!("Weir's host has no such folder"))?;
        return Ok((Box::new(store), Path::default()));
    }
    let Some(cloud) = CLOUDS.iter().find(|it| it.schemes.contains(&url.scheme())) else {
        bail!("Weir does not read `{}:` folders", url.scheme());
    };
    url.set_scheme(cloud.schemes[0])
        .map_err(|()| anyhow!("it names no bucket"))?;
    let options = cloud.options(variables, instance_credentials)?.into_iter();
    let options = options.map(|(name, value)| (name.to_ascii_lowercase(), value));
    Ok(object_store::parse_url_opts(&url, options)?)
}

async fn highest_complete(
    store: &dyn ObjectStore,
    folder: &Path,
) -> object_store::Result<Option<u64>> {
    let listing = store.list_with_delimiter(Some(folder)).await?;
    let numbered = |path: Path| Some((checkpoint_number(path.filename()?)?, path));
    let checkpoints: BTreeMap<_, _> = listing
        .common_prefixes
        .into_iter()
        .filter_map(numbered)
        .collect();
    for (number, path) in checkpoints.into_iter().rev() {
        match store.head(&path.join(METADATA)).await {
            Ok(_) => return Ok(Some(number)),
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Options {
        let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        pairs.iter().map(owned).collect()
    }

    #[tokio::test]
    async fn the_highest_complete_checkpoint_is_the_newest() {
        let run = tempfile::tempdir().unwrap();
        for name in ["shared", "chk-9", "chk-10", "chk-11"] {
            fs::create_dir(run.path().join(name)).unwrap();
        }
        for complete in ["chk-9", "chk-10"] {
            fs::write(run.path().join(complete).join(METADATA), "").unwrap();
        }
        let folder = format!("file:{}", run.path().display());
        let found = newest(&folder, Options::new(), false).await.unwrap();
        assert_eq!(found, Some(format!("{folder}/chk-10")));
    }

    #[tokio::test]
    async fn a_folder_that_cannot_be_read_is_not_an_empty_one() {
        assert!(
            newest("file:/no/such/folder", Options::new(), false)
                .await
                .is_err()
        );
        assert!(newest("hdfs:/tmp", Options::new(), false).await.is_err());
    }

    #[test]
    fn no_client_is_built_without_whole_credentials() {
        let partial = variables(&[
            ("AWS_ACCESS_KEY_ID", "a"),
            ("AWS_SECRET_ACCESS_KEY", ""),
            ("AZURE_CLIENT_ID", "a"),
        ]);
        for cloud in &CLOUDS {
            let refusal = cloud.options(partial.clone(), false).unwrap_err();
            assert!(refusal.to_string().contains("no credentials"), "{refusal}");
        }
    }

    #[test]
    fn an_endpoint_without_credentials_is_asked_anonymously() {
        let endpoint = variables(&[("AWS_ENDPOINT_URL", "http://127.0.0.1:1")]);
        let options = CLOUDS[0].options(endpoint, false).unwrap();
        assert_eq!(options["AWS_SKIP_SIGNATURE"], "true");
    }

    #[test]
    fn flinks_schemes_name_a_store_and_a_path() {
        let key = r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true,"gcs_base_url":"http://127.0.0.1:1"}"#;
        let dummies = variables(&[
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("AWS_ACCESS_KEY_ID", "a"),
            ("AWS_SECRET_ACCESS_KEY", "b"),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", key),
            ("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1:1"),
            ("AZURE_STORAGE_ACCOUNT_KEY", "YQ=="),
        ]);
        for root in [
            "s3p://b",
            "gs://b",
            "wasbs://c@a.blob.core.windows.net",
            "abfs://c@a.dfs.core.windows.net",
        ] {
            let (_, path) = open(&format!("{root}/ck/run"), dummies.clone(), false).unwrap();
            assert_eq!(path.as_ref(), "ck/run", "{root}");
        }
    }
}
