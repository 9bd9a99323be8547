//! The request for a page of the multipart uploads that are open, which object_store has no call for.

use std::sync::atomic::AtomicBool;

use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::gcp::GcpCredentialProvider;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::failure::Failure;
use super::transport::Transport;
use crate::store::credentials::RESERVED;

const MAX_PAGE: usize = 4 << 20;

pub struct UploadLister {
    pub transport: Transport,
    pub bucket_url: String,
    /// `None` without credentials.
    pub signer: Option<Signer>,
    /// It is then not tried again.
    pub has_failed: AtomicBool,
}

pub enum Signer {
    Aws { credentials: AwsCredentialProvider, region: String, requester_pays: bool },
    Google(GcpCredentialProvider),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Page {
    pub is_truncated: bool,
    pub next_key_marker: String,
    pub next_upload_id_marker: String,
    pub upload: Vec<Upload>,
    #[serde(skip)]
    pub is_from_minio: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Upload {
    pub key: String,
    pub upload_id: String,
}

impl UploadLister {
    pub fn new(transport: &Transport, bucket_url: String, signer: Option<Signer>) -> Self {
        Self { transport: transport.clone(), bucket_url, signer, has_failed: false.into() }
    }

    pub async fn page(&self, prefix: &str, (key, id): &(String, String)) -> Result<Page, Failure> {
        let unusable = |problem: &dyn std::fmt::Display| Failure::Final(problem.to_string());
        let query = [("key-marker", &key[..]), ("prefix", prefix), ("upload-id-marker", id)];
        let query = query.iter().filter(|(_, value)| !value.is_empty());
        let query: String =
            query.map(|(name, value)| format!("&{name}={}", utf8_percent_encode(value, RESERVED))).collect();
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() =
            format!("{}?uploads={query}", self.bucket_url).parse().map_err(|error| unusable(&error))?;
        match &self.signer {
            Some(Signer::Aws { credentials, region, requester_pays }) => {
                let credential = credentials.get_credential().await?;
                let authorizer = AwsAuthorizer::new(&credential, "s3", region).with_request_payer(*requester_pays);
                authorizer.try_authorize(&mut request, None)?;
            }
            Some(Signer::Google(credentials)) => {
                let bearer = format!("Bearer {}", credentials.get_credential().await?.bearer);
                request
                    .headers_mut()
                    .insert(http::header::AUTHORIZATION, bearer.parse().map_err(|error| unusable(&error))?);
            }
            None => {}
        }
        let (head, body) = self.transport.send(request).await?.into_parts();
        let body = http_body_util::BodyExt::collect(http_body_util::Limited::new(body, MAX_PAGE)).await;
        let body = body.map_err(|error| unusable(&error))?.to_bytes();
        let page: Page = quick_xml::de::from_reader(&body[..]).map_err(|error| unusable(&error))?;
        Ok(Page { is_from_minio: head.headers.get(http::header::SERVER).is_some_and(|name| name == "MinIO"), ..page })
    }
}
