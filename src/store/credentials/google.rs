//! Endpoint and keys for Google Cloud Storage.

use std::path::Path;

use object_store::gcp::GoogleCloudStorageBuilder;
use serde_json::Value;

use super::endpoint::endpoint_url;
use super::identity::{Identity, METADATA_SERVICE, Resolved};
use super::key::{Key, Lease};
use super::renewal::Keys;
use super::variables::{Layer, Variables};
use crate::store::access::Access;

const KEY_PATH: &[&str] = &["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"];
const KEY_TEXT: &[&str] = &["GOOGLE_SERVICE_ACCOUNT_KEY"];
const TOKEN: &[&str] = &["GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_BEARER_TOKEN"];

pub fn google(access: &Access, variables: &Variables) -> Result<Resolved<GoogleCloudStorageBuilder>, String> {
    let mut identity = Identity::default();
    let mut builder = GoogleCloudStorageBuilder::new();
    let mut endpoint = variables.get(&["STORAGE_EMULATOR_HOST", "GOOGLE_BASE_URL"]).map(str::to_owned);
    let layer = variables.layers().into_iter().find(|layer| layer.get(&[KEY_PATH, KEY_TEXT, TOKEN].concat()).is_some());
    if access.anon {
        builder = builder.with_skip_signature(true).with_bearer_token("");
    } else if access.instance_credentials {
        identity.origin = Some(METADATA_SERVICE.into());
    } else if let Some(layer) = layer.filter(|layer| layer.get(TOKEN).is_some()) {
        let keys = Keys::from_layer(layer, token_in)?;
        builder = builder.with_credentials(keys.provider());
        identity.hold(keys);
    } else {
        let login = variables.in_home(".config/gcloud/application_default_credentials.json").filter(|p| p.exists());
        // People put the key itself where its path belongs. What is not a file is never shown.
        let named = layer.and_then(|layer| layer.get(KEY_PATH));
        let path = layer.map_or(login.as_deref(), |_| named.map(Path::new).filter(|path| path.exists()));
        let (text, origin) = match (path, layer) {
            (Some(path), _) => {
                let text =
                    crate::settings_file::read_file("Google key file", path).map_err(|error| error.to_string())?;
                (text, path.display().to_string())
            }
            (None, Some(layer)) => match named.filter(|text| text.starts_with('{')).or(layer.get(KEY_TEXT)) {
                Some(text) => (text.to_owned(), layer.origin.clone()),
                None => return Err(format!("{} from {} names no file that exists", KEY_PATH[0], layer.origin)),
            },
            (None, None) => return Err(variables.no_credentials(KEY_PATH[0])),
        };
        let key: Value = serde_json::from_str(&text).map_err(|_| format!("the Google key in {origin} is not JSON"))?;
        let field = |name: &str| key[name].as_str().map(str::to_owned);
        builder = match (path, field("type").as_deref()) {
            (Some(path), Some("authorized_user")) => builder.with_application_credentials(path.to_string_lossy()),
            _ if field("private_key").is_some() => builder.with_service_account_key(text),
            _ => return Err(format!("{origin} holds neither a service account's key nor a gcloud login")),
        };
        endpoint = endpoint.or_else(|| field("gcs_base_url"));
        identity.other_secrets.extend(["private_key", "client_secret", "refresh_token"].into_iter().filter_map(field));
        identity.origin = Some(origin);
    }
    identity.own_endpoint = endpoint.is_some();
    identity.endpoint = match endpoint {
        // By Google's convention an emulator without a scheme speaks plain HTTP.
        Some(host) if !host.contains("://") => endpoint_url(&format!("http://{host}"))?,
        Some(url) => endpoint_url(&url)?,
        None => "https://storage.googleapis.com".into(),
    };
    Ok(Resolved { builder: builder.with_base_url(&identity.endpoint), identity })
}

fn token_in(layer: &Layer) -> Result<Lease, String> {
    let token = layer.token(TOKEN)?.ok_or_else(|| format!("{} has no {}", layer.origin, TOKEN[0]))?;
    Ok(Key::Bearer(token.to_owned()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_the_place_of_its_path_is_not_shown() {
        for value in [r#"'{"private_key": "hunter2'"#, "hunter2"] {
            let variables = Variables::of(&format!("GOOGLE_APPLICATION_CREDENTIALS={value}"), "");
            assert!(!google(&Access::default(), &variables).err().unwrap().contains("hunter2"));
        }
    }

    #[test]
    fn an_s3_endpoint_never_applies_and_no_key_is_an_error() {
        let (access, variables) = (Access::default().endpoint("http://s3"), Variables::of("AWS_ENDPOINT_URL=s3", ""));
        assert!(google(&access, &variables).err().unwrap().contains("GOOGLE_APPLICATION_CREDENTIALS"));
        assert_eq!(google(&access.anon(true), &variables).unwrap().identity.endpoint, "https://storage.googleapis.com");
    }
}
