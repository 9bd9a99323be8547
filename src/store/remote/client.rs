//! Builds object_store's clients on our transport, with their own retries turned off.

use std::sync::Arc;

use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};
use url::Url;

use super::transport::{Transport, is_nearby};
use crate::store::access::Access;
use crate::store::credentials::{self, Identity, Resolved, Variables};
use crate::store::location::Cloud;
use crate::store::policy::Policy;

/// One store under each of the traits that it has.
pub struct Client {
    pub objects: Arc<dyn ObjectStore>,
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    pub multipart: Option<Arc<dyn MultipartStore>>,
    /// Deletes many objects in one request.
    pub bulk_delete: Option<Arc<dyn ObjectStore>>,
    /// Whether an upload's signature covers its bytes.
    pub hashes_payload: bool,
    pub identity: Identity,
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Client {
    pub fn plain(objects: Arc<dyn ObjectStore>, identity: Identity) -> Self {
        Self { objects, pages: None, multipart: None, bulk_delete: None, hashes_payload: false, identity }
    }

    fn full<S>(store: object_store::Result<S>, identity: Identity) -> Result<Self, String>
    where
        S: ObjectStore + PaginatedListStore + MultipartStore,
    {
        let unusable =
            |error| identity.scrub(format!("its settings are not usable ({}): {error}", identity.describe()));
        let store = Arc::new(store.map_err(unusable)?);
        Ok(Self { pages: Some(store.clone()), multipart: Some(store.clone()), ..Self::plain(store, identity) })
    }

    pub fn web(origin: &str, variables: &Variables, policy: &Policy) -> Result<Self, String> {
        let transport = Transport::new(&parse(origin)?, true, variables.ca_bundle(), policy)?;
        let store = HttpBuilder::new().with_url(origin).with_retry(no_retries()).with_http_connector(transport).build();
        let identity = Identity { endpoint: origin.to_owned(), ..Identity::default() };
        Ok(Self::plain(Arc::new(store.map_err(|error| error.to_string())?), identity))
    }

    pub fn bucket(
        cloud: Cloud,
        name: &str,
        access: &Access,
        variables: &Variables,
        policy: &Policy,
    ) -> Result<Self, String> {
        let transport =
            |identity: &Identity| Transport::new(&parse(&identity.endpoint)?, false, variables.ca_bundle(), policy);
        match cloud {
            Cloud::S3 => {
                let Resolved { builder, identity } = credentials::s3(access, variables)?;
                // TLS already guards the bytes on their way, and on one machine they have no way to go.
                let endpoint = parse(&identity.endpoint)?;
                let hashes_payload = endpoint.scheme() == "http" && !is_nearby(&endpoint);
                let builder = builder.with_bucket_name(name).with_unsigned_payload(!hashes_payload);
                let builder = builder.with_retry(no_retries()).with_http_connector(transport(&identity)?);
                let client = Self::full(builder.clone().with_disable_bulk_delete(true).build(), identity)?;
                let bulk_delete = builder.build().ok().map(|store| Arc::new(store) as _);
                Ok(Self { bulk_delete, hashes_payload, ..client })
            }
            Cloud::Google => {
                let Resolved { builder, identity } = credentials::google(access, variables)?;
                let builder = builder.with_bucket_name(name).with_retry(no_retries());
                Self::full(builder.with_http_connector(transport(&identity)?).build(), identity)
            }
            Cloud::Azure => {
                let Resolved { builder, identity } = credentials::azure(access, variables)?;
                let builder = builder.with_container_name(name).with_retry(no_retries());
                let client = Self::full(builder.with_http_connector(transport(&identity)?).build(), identity)?;
                Ok(Self { bulk_delete: Some(client.objects.clone()), ..client })
            }
        }
    }
}

fn parse(endpoint: &str) -> Result<Url, String> {
    Url::parse(endpoint).map_err(|error| format!("{endpoint} is not a URL: {error}"))
}
