//! Account, endpoint and keys for Azure Blob Storage.

use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};

use super::endpoint::{endpoint_url, is_label};
use super::identity::{Identity, METADATA_SERVICE, Resolved};
use super::key::{FromKey, Key, Lease};
use super::renewal::Keys;
use super::variables::{Layer, Variables};
use crate::store::access::Access;

const ACCOUNT: &[&str] = &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"];
const ENDPOINT: &[&str] = &["AZURE_STORAGE_ENDPOINT"];
const KEY: &[&str] = &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"];
const SAS: &[&str] = &["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"];
const TOKEN: &[&str] = &["AZURE_STORAGE_TOKEN"];
const CLIENT_SECRET: &[&str] = &["AZURE_CLIENT_SECRET"];
const PASSED_ON: [(&str, AzureConfigKey); 5] = [
    ("AZURE_CLIENT_ID", AzureConfigKey::ClientId),
    ("AZURE_TENANT_ID", AzureConfigKey::AuthorityId),
    ("AZURE_AUTHORITY_HOST", AzureConfigKey::AuthorityHost),
    ("AZURE_FEDERATED_TOKEN_FILE", AzureConfigKey::FederatedTokenFile),
    ("IDENTITY_ENDPOINT", AzureConfigKey::MsiEndpoint),
];

pub fn azure(access: &Access, variables: &Variables) -> Result<Resolved<MicrosoftAzureBuilder>, String> {
    let variables = Variables { file: unpacked(&variables.file), environment: unpacked(&variables.environment) };
    let account = variables.get(ACCOUNT).filter(|account| is_label(account));
    let account = account.ok_or("set AZURE_STORAGE_ACCOUNT_NAME to the name of its storage account")?;
    let endpoint = variables.get(ENDPOINT);
    let mut identity = Identity {
        endpoint: endpoint_url(endpoint.unwrap_or(&format!("{account}.blob.core.windows.net")))?,
        own_endpoint: endpoint.is_some(),
        ..Identity::default()
    };
    let mut builder = MicrosoftAzureBuilder::new().with_account(account).with_endpoint(identity.endpoint.clone());
    for (name, key) in PASSED_ON {
        if let Some(value) = variables.get(&[name]) {
            builder = builder.with_config(key, value);
        }
    }
    if access.anon {
        builder = builder.with_skip_signature(true).with_bearer_token_authorization("");
    } else if access.instance_credentials {
        identity.origin = Some(METADATA_SERVICE.into());
    } else {
        let has_secret = |layer: &&Layer| layer.get(&[KEY, SAS, TOKEN, CLIENT_SECRET].concat()).is_some();
        let layer = variables.layers().into_iter().find(has_secret);
        let layer = layer.ok_or_else(|| variables.no_credentials(&format!("{} or {}", KEY[0], SAS[0])))?;
        if layer.get(&[KEY, SAS, TOKEN].concat()).is_some() {
            let keys = Keys::from_layer(layer, key_in)?;
            builder = builder.with_credentials(keys.provider());
            identity.hold(keys);
        } else {
            let secret = layer.token(CLIENT_SECRET)?.unwrap_or_default();
            builder = builder.with_client_secret(secret).with_credential_type("client_secret");
            identity.other_secrets.push(secret.to_owned());
            identity.origin = Some(layer.origin.clone());
        }
    }
    Ok(Resolved { builder, identity })
}

fn key_in(layer: &Layer) -> Result<Lease, String> {
    let layer = unpacked(layer);
    let kinds = [(KEY, Key::AzureAccount as fn(_) -> _), (SAS, Key::AzureSignature), (TOKEN, Key::Bearer)];
    let (names, kind) = kinds.into_iter().find(|(names, _)| layer.get(names).is_some()).unwrap_or(kinds[0]);
    let key = layer.token(names)?.map(|secret| kind(secret.to_owned()));
    let key = key.filter(|key| AzureCredential::from_key(key.clone()).is_some());
    Ok(key.ok_or_else(|| format!("{} from {} is missing or malformed: copy it again", names[0], layer.origin))?.into())
}

/// The layer with the fields of its connection string as variables of their own.
fn unpacked(layer: &Layer) -> Layer {
    let mut values = layer.values.clone();
    let fields = layer.get(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default().split(';');
    let fields: Vec<(&str, &str)> = fields.filter_map(|field| field.trim().split_once('=')).collect();
    for &(field, value) in &fields {
        let names = match field.to_ascii_lowercase().as_str() {
            "accountname" => ACCOUNT,
            "accountkey" => KEY,
            "blobendpoint" => ENDPOINT,
            "sharedaccesssignature" => SAS,
            _ => continue,
        };
        values.entry(names[0].to_owned()).or_insert_with(|| value.to_owned());
    }
    let field = |name| fields.iter().find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|&(_, value)| value);
    if let Some((account, suffix)) = field("AccountName").zip(field("EndpointSuffix")) {
        let scheme = field("DefaultEndpointsProtocol").unwrap_or("https");
        values.entry(ENDPOINT[0].to_owned()).or_insert_with(|| format!("{scheme}://{account}.blob.{suffix}"));
    }
    Layer { origin: layer.origin.clone(), values, place: layer.place.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_says_everything_and_no_key_is_an_error() {
        let file = "AZURE_STORAGE_CONNECTION_STRING=AccountName=me;AccountKey=a2V5cw==;BlobEndpoint=http://h/me;";
        let identity = azure(&Access::default(), &Variables::of(file, "")).unwrap().identity;
        assert_eq!((identity.endpoint.as_str(), identity.secrets()), ("http://h/me", vec!["a2V5cw==".to_owned()]));
        let file = "AZURE_STORAGE_CONNECTION_STRING=AccountName=me;AccountKey=a2V5;EndpointSuffix=core.example";
        let identity = azure(&Access::default(), &Variables::of(file, "")).unwrap().identity;
        assert_eq!(identity.endpoint, "https://me.blob.core.example");
        assert!(azure(&Access::default(), &Variables::of("AZURE_STORAGE_ACCOUNT=me", "")).is_err());
    }
}
