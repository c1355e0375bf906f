//! A client for a bucket, set up from the environment as each cloud's own tools are.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ini::Ini;
use object_store::aws::{AmazonS3Builder, resolve_bucket_region};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

use super::address::{Address, Cloud};

/// Variables, by their names in lower case, which is how `object_store` names its settings.
pub(super) type Settings = BTreeMap<String, String>;

pub(super) fn environment(cloud: Cloud) -> Settings {
    let prefix = match cloud {
        Cloud::Amazon => "aws_",
        Cloud::Azure => "azure_",
        Cloud::Google => "google_",
    };
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.to_str()?.to_lowercase(), value.into_string().ok()?)));
    texts.filter(|(name, value)| name.starts_with(prefix) && !value.is_empty()).collect()
}

/// The error says why not, and holds no value of a setting.
pub(super) async fn connect(address: &Address, mut settings: Settings) -> Result<Arc<dyn ObjectStore>, String> {
    match address.cloud {
        Cloud::Amazon => add_profile(&mut settings)?,
        Cloud::Azure => add_azure_names(&mut settings),
        Cloud::Google => {}
    }
    let endpoints = || {
        settings.iter().filter(|(name, _)| name.contains("endpoint") || *name == "google_base_url").map(|(_, url)| url)
    };
    // A transfer may take any time, as long as it moves.
    let client = ClientOptions::new()
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(60))
        .with_allow_http(endpoints().any(|url| url.starts_with("http://")));
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 10, retry_timeout: Duration::from_secs(180) };
    macro_rules! built {
        ($builder:expr) => {{
            let builder = $builder.with_url(&address.bucket).with_client_options(client).with_retry(retry);
            let known = settings.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
            let store = known.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build();
            Ok(Arc::new(store.map_err(|error| super::failure::reason(&error))?))
        }};
    }
    match address.cloud {
        Cloud::Amazon => {
            // Deleting in bulk is a part of S3 that many other stores lack.
            let mut builder = AmazonS3Builder::new().with_disable_bulk_delete(true);
            let has_region = settings.contains_key("aws_region") || settings.contains_key("aws_default_region");
            if !has_region && endpoints().next().is_none() {
                let region = resolve_bucket_region(address.bucket.trim_start_matches("s3://"), &client).await;
                builder = builder.with_region(region.map_err(|error| format!("{error}; set AWS_REGION"))?);
            }
            built!(builder)
        }
        Cloud::Azure if !address.bucket.contains('@') && !settings.contains_key("azure_storage_account_name") => {
            Err("set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING".to_owned())
        }
        Cloud::Azure => built!(MicrosoftAzureBuilder::from_env()),
        Cloud::Google => built!(GoogleCloudStorageBuilder::from_env()),
    }
}

/// What the AWS tools' files say for the profile, where the environment is silent. `object_store` does not read them.
fn add_profile(settings: &mut Settings) -> Result<(), String> {
    let named = settings.get("aws_profile").cloned();
    let profile = named.as_deref().unwrap_or("default");
    let mut found = Settings::new();
    for (variable, file) in [("aws_config_file", "config"), ("aws_shared_credentials_file", "credentials")] {
        let path =
            settings.get(variable).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
        let Some(path) = path.filter(|path| path.is_file()) else { continue };
        // The parser's message could quote a key.
        let ini = Ini::load_from_file_noescape(&path).map_err(|_| format!("{} cannot be read", path.display()))?;
        let section = ini.section(Some(format!("profile {profile}"))).or(ini.section(Some(profile)));
        found.extend(section.into_iter().flatten().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
    }
    let has = |settings: &Settings, names: &[&str]| names.iter().any(|name| settings.contains_key(*name));
    if !has(settings, &["aws_access_key_id", "aws_web_identity_token_file", "aws_skip_signature"]) {
        // Going on would sign in as the machine, which is somebody else.
        let needs_aws = has(&found, &["role_arn", "sso_session", "sso_start_url", "credential_process"]);
        if needs_aws || (named.is_some() && !found.contains_key("aws_access_key_id")) {
            return Err(format!(
                "the AWS profile {profile} has no keys of its own; \
                 `aws configure export-credentials --format env` prints the variables to set"
            ));
        }
        settings.extend(
            found.iter().filter(|(key, _)| key.starts_with("aws_")).map(|(key, value)| (key.clone(), value.clone())),
        );
    }
    for (key, names) in
        [("region", ["aws_region", "aws_default_region"]), ("endpoint_url", ["aws_endpoint_url", "aws_endpoint"])]
    {
        if let Some(value) = found.remove(key).filter(|_| !has(settings, &names)) {
            settings.insert(names[0].to_owned(), value);
        }
    }
    Ok(())
}

/// Azure's own tools have other names for some settings, and a connection string for several at once.
fn add_azure_names(settings: &mut Settings) {
    let string = settings.get("azure_storage_connection_string").cloned().unwrap_or_default();
    let parts = string.split(';').filter_map(|part| part.trim().split_once('='));
    let mut given: Settings = parts.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    if let (Some(account), Some(suffix)) = (given.get("accountname"), given.get("endpointsuffix")) {
        let endpoint = format!("https://{account}.blob.{suffix}");
        given.entry("blobendpoint".to_owned()).or_insert(endpoint);
    }
    if let Some((_, host)) = given.get("blobendpoint").and_then(|url| url.split_once("://")) {
        let account = host.split('.').next().unwrap_or_default().to_owned();
        given.entry("accountname".to_owned()).or_insert(account);
    }
    for (name, part, other_name) in [
        ("azure_storage_account_name", "accountname", "azure_storage_account"),
        ("azure_storage_account_key", "accountkey", "azure_storage_key"),
        ("azure_storage_sas_token", "sharedaccesssignature", "azure_storage_sas_key"),
        ("azure_storage_endpoint", "blobendpoint", "azure_storage_service_endpoint"),
    ] {
        if let Some(value) = given.remove(part).or_else(|| settings.get(other_name).cloned()) {
            settings.entry(name.to_owned()).or_insert(value);
        }
    }
}
