//! Endpoint, region and keys for S3.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;

use super::addressing::{address, escaped};
use super::endpoint::{endpoint_url, is_label};
use super::identity::{Identity, METADATA_SERVICE, Resolved};
use super::key::{Key, Lease, parse_time};
use super::program::Program;
use super::renewal::Keys;
use super::variables::{Layer, Variables};
use crate::store::access::Access;

const KEY_ID: &[&str] = &["AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "ACCESS_KEY_ID"];
const SECRET: &[&str] = &["AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "SECRET_ACCESS_KEY"];
const TOKEN: &[&str] = &["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"];
/// Variables that object_store reads as they are.
const PASSED_ON: &[&str] =
    &["AWS_REQUEST_PAYER", "AWS_SERVER_SIDE_ENCRYPTION", "AWS_SSE_KMS_KEY_ID", "AWS_SSE_BUCKET_KEY_ENABLED"];
const PASSED_ON_FOR_ROLES: &[&str] = &[
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

pub async fn s3(bucket: &str, access: &Access, variables: &Variables) -> Result<Resolved<AmazonS3Builder>, String> {
    let chosen = access.profile.as_deref().or_else(|| variables.file.get(&["AWS_PROFILE"]));
    let named = chosen.or_else(|| variables.environment.get(&["AWS_PROFILE"]));
    let needs_keys = !access.anon && !access.instance_credentials;
    let has_keys = variables.get(KEY_ID).is_some();
    let profile = match (variables.profile(named.unwrap_or("default")), named) {
        (Ok(Some(profile)), _) => profile,
        // A profile that nobody asked for, and that is not needed, must not stand in the way.
        _ if chosen.is_none() && (has_keys || !needs_keys) => Layer::default(),
        (Ok(None), None) => Layer::default(),
        (Ok(None), Some(name)) => return Err(format!("there is no profile '{name}' in the AWS config or credentials")),
        (Err(problem), _) => return Err(problem),
    };

    let endpoint = (access.endpoint.as_deref())
        .or_else(|| variables.get(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]))
        .or_else(|| variables.file.get(&["ENDPOINT_URL"]))
        .or_else(|| profile.get(&["ENDPOINT_URL"]));
    let given_region = (access.region.as_deref())
        .or_else(|| variables.get(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
        .or_else(|| profile.get(&["REGION"]));
    let region = given_region.unwrap_or("us-east-1");
    if !is_label(region) {
        return Err(format!("'{region}' is not the name of a region"));
    }
    let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
    let mut identity = Identity {
        endpoint: endpoint_url(endpoint.unwrap_or(&format!("s3.{region}.amazonaws.com{suffix}")))?,
        own_endpoint: endpoint.is_some(),
        region: given_region.map(str::to_owned),
        ..Identity::default()
    };
    let mut builder = pass_on(AmazonS3Builder::new(), PASSED_ON, variables)?;
    let address = address(&identity.endpoint, bucket, access, variables, &profile)?;
    builder = builder.with_endpoint(if address.is_virtual { &address.url } else { &identity.endpoint });
    builder = builder.with_virtual_hosted_style_request(address.is_virtual);
    builder = builder.with_bucket_name(escaped(bucket)).with_region(region);
    identity.bucket_url = Some(address.url);

    if access.anon {
        builder = builder.with_skip_signature(true).with_access_key_id("").with_secret_access_key("");
    } else if access.instance_credentials {
        identity.origin = Some(METADATA_SERVICE.into());
        builder = pass_on(builder, PASSED_ON_FOR_ROLES, variables)?;
        if let Some(address) = variables.get(&["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"]) {
            builder = builder.with_metadata_endpoint(endpoint_url(address)?);
        }
    } else {
        // A profile chosen for this store means its keys.
        let second = if chosen.is_some() { &profile } else { &variables.environment };
        let keys =
            first_keys([&variables.file, second], &profile).await?.ok_or_else(|| no_keys(variables, &profile))?;
        builder = builder.with_credentials(keys.provider());
        identity.hold(keys);
    }
    Ok(Resolved { builder, identity })
}

async fn first_keys(layers: [&Layer; 2], profile: &Layer) -> Result<Option<Arc<Keys>>, String> {
    let holds_keys = |layer: &&Layer| layer.get(KEY_ID).or(layer.get(SECRET)).is_some();
    match (layers.into_iter().chain([profile]).find(holds_keys), profile.get(&["CREDENTIAL_PROCESS"])) {
        (Some(layer), _) => Keys::from_layer(layer, key_in).map(Some),
        (None, Some(command)) => Keys::from_program(Program::new(command, &profile.origin)?).await.map(Some),
        (None, None) => Ok(None),
    }
}

/// A key, its secret and its token come from one place.
fn key_in(layer: &Layer) -> Result<Lease, String> {
    let lacks = |names: &[&str]| format!("{} has half a key: {} is missing or empty", layer.origin, names[0]);
    let secret = layer.get(SECRET).ok_or_else(|| lacks(SECRET))?.to_owned();
    let id = layer.token(KEY_ID)?.ok_or_else(|| lacks(KEY_ID))?.to_owned();
    let key = Key::Aws { id, secret, token: layer.token(TOKEN)?.map(str::to_owned) };
    Ok(Lease { key, expires: layer.get(&["AWS_CREDENTIAL_EXPIRATION"]).and_then(parse_time) })
}

fn pass_on(mut builder: AmazonS3Builder, names: &[&str], variables: &Variables) -> Result<AmazonS3Builder, String> {
    for name in names {
        if let Some(value) = variables.get(&[name]) {
            builder = builder.with_config(name.to_lowercase().parse().map_err(|error| format!("{error}"))?, value);
        }
    }
    Ok(builder)
}

fn no_keys(variables: &Variables, profile: &Layer) -> String {
    if profile.get(&["ROLE_ARN", "SSO_SESSION", "SSO_START_URL"]).is_none() {
        return variables.no_credentials("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (or use --profile)");
    }
    format!(
        "{} holds no keys, but a role or a login. Add a profile with the line \
         `credential_process = aws configure export-credentials --profile NAME`, and choose it with --profile",
        profile.origin
    )
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use object_store::aws::AmazonS3ConfigKey::{Endpoint, Region};

    use super::*;

    fn s3(access: &Access, variables: &Variables) -> Result<Resolved<AmazonS3Builder>, String> {
        super::s3("bucket", access, variables).now_or_never().unwrap()
    }

    const ENVIRONMENT: &str = "AWS_ACCESS_KEY_ID=env\nAWS_SECRET_ACCESS_KEY=s\nAWS_SESSION_TOKEN=t\nAWS_REGION=env";

    #[test]
    fn each_setting_comes_from_the_first_place_that_has_it() {
        let home = tempfile::tempdir().unwrap();
        let profiles = home.path().join("profiles");
        let keys = |id| format!("aws_access_key_id={id}\naws_secret_access_key=s\nendpoint_url=http://{id}\n");
        std::fs::write(&profiles, format!("[default]\n{}[osn]\n{}", keys("default"), keys("osn"))).unwrap();
        let settings = |access: Access, file: &str, environment: &str| {
            let environment = format!("{environment}\nAWS_SHARED_CREDENTIALS_FILE={}", profiles.display());
            let Resolved { builder, identity } = s3(&access, &Variables::of(file, &environment)).unwrap();
            let [region, endpoint] = [Region, Endpoint].map(|key| builder.get_config_value(&key).unwrap());
            match identity.keys.map(|keys| keys.current()) {
                Some(Key::Aws { id, token, .. }) => [id, token.unwrap_or_default(), region, endpoint],
                _ => [String::new(), String::new(), region, endpoint],
            }
        };
        let file = "AWS_ACCESS_KEY_ID=file\nAWS_SECRET_ACCESS_KEY=s\nAWS_ENDPOINT_URL=http://file";
        let none = Access::default;
        assert_eq!(settings(none(), "", ""), ["default", "", "us-east-1", "http://default"]);
        assert_eq!(settings(none(), "", ENVIRONMENT), ["env", "t", "env", "http://default"]);
        assert_eq!(settings(none().profile("osn"), "", ENVIRONMENT), ["osn", "", "env", "http://osn"]);
        assert_eq!(settings(none(), file, ENVIRONMENT), ["file", "", "env", "http://file"]);
        assert_eq!(settings(none().endpoint("flag").region("flag"), file, ""), ["file", "", "flag", "https://flag"]);
        assert_eq!(settings(none().anon(true), file, ENVIRONMENT), ["", "", "env", "http://file"]);
    }

    #[test]
    fn missing_or_damaged_keys_are_refused() {
        let problem = |access, file, environment| s3(&access, &Variables::of(file, environment)).err().unwrap();
        assert!(problem(Access::default(), "", "").contains("--anon"));
        assert!(problem(Access::default(), "AWS_ACCESS_KEY_ID=a", ENVIRONMENT).contains("AWS_SECRET_ACCESS_KEY is"));
        assert!(problem(Access::default(), "AWS_ACCESS_KEY_ID=é\nAWS_SECRET_KEY=s", "").contains("ASCII"));
        assert!(problem(Access::default().profile("p"), "", ENVIRONMENT).contains("no profile 'p'"));
    }
}
