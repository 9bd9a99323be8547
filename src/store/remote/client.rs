//! Builds object_store's clients on our transport, with their own retries turned off.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::aws::AmazonS3ConfigKey::{Region, RequestPayer};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};
use url::Url;

use super::transport::{Transport, is_nearby};
use super::upload_lister::{Signer, UploadLister};
use crate::store::access::Access;
use crate::store::credentials::{self, Identity, Resolved, Variables};
use crate::store::location::{Cloud, StoreKind};
use crate::store::policy::Policy;

/// One store under each of the traits that it has.
pub struct Client {
    pub objects: Arc<dyn ObjectStore>,
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    pub multipart: Option<Arc<dyn MultipartStore>>,
    /// Deletes many objects in one request.
    pub bulk_delete: Option<Arc<dyn ObjectStore>>,
    pub uploads: Option<UploadLister>,
    /// The caller's own store has none.
    pub transport: Option<Transport>,
    /// Whether an upload's signature covers its bytes.
    pub hashes_payload: bool,
    pub identity: Identity,
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Client {
    pub fn plain(objects: Arc<dyn ObjectStore>, identity: Identity) -> Self {
        let (pages, multipart, bulk_delete, uploads, transport) = Default::default();
        Self { objects, pages, multipart, bulk_delete, uploads, transport, hashes_payload: false, identity }
    }

    fn full<S: ObjectStore + PaginatedListStore + MultipartStore>(
        store: S,
        transport: Transport,
        identity: Identity,
    ) -> Self {
        let (store, transport) = (Arc::new(store), Some(transport));
        Self { pages: Some(store.clone()), multipart: Some(store.clone()), transport, ..Self::plain(store, identity) }
    }

    pub fn web(origin: &str, variables: &Variables, policy: &Policy) -> Result<Self, String> {
        let identity = Identity { endpoint: origin.to_owned(), ..Identity::default() };
        let transport = Transport::new(&StoreKind::Web(origin.to_owned()), &identity, variables.ca_bundle(), policy)?;
        let builder = HttpBuilder::new().with_url(&identity.endpoint).with_retry(no_retries());
        let store = builder.with_http_connector(transport.clone()).build().map_err(|error| error.to_string())?;
        Ok(Self { transport: Some(transport), ..Self::plain(Arc::new(store), identity) })
    }

    pub async fn bucket(
        cloud: Cloud,
        name: &str,
        access: &Access,
        variables: &Variables,
        policy: &Policy,
    ) -> Result<Self, String> {
        let kind = StoreKind::Bucket(cloud, name.to_owned());
        let transport = |identity: &Identity| Transport::new(&kind, identity, variables.ca_bundle(), policy);
        match cloud {
            Cloud::S3 => {
                let Resolved { builder, identity } = credentials::s3(name, access, variables).await?;
                Self::s3(builder, transport(&identity)?, identity)
            }
            Cloud::Google => {
                let Resolved { builder, identity } = credentials::google(access, variables)?;
                let (builder, transport) = (builder.with_bucket_name(name), transport(&identity)?);
                let store =
                    usable(builder.with_retry(no_retries()).with_http_connector(transport.clone()).build(), &identity)?;
                let signer = identity.origin.is_some().then(|| Signer::Google(store.credentials().clone()));
                let bucket_url = format!("{}/{name}", identity.endpoint);
                let uploads = Some(UploadLister::new(&transport, bucket_url, signer));
                Ok(Self { uploads, ..Self::full(store, transport, identity) })
            }
            Cloud::Azure => {
                let Resolved { builder, identity } = credentials::azure(access, variables)?;
                let (builder, transport) = (builder.with_container_name(name), transport(&identity)?);
                let store =
                    usable(builder.with_retry(no_retries()).with_http_connector(transport.clone()).build(), &identity)?;
                let client = Self::full(store, transport, identity);
                Ok(Self { bulk_delete: Some(client.objects.clone()), ..client })
            }
        }
    }

    fn s3(builder: AmazonS3Builder, transport: Transport, identity: Identity) -> Result<Self, String> {
        // TLS already guards the bytes on their way, and on one machine they have no way to go.
        let hashes_payload = Url::parse(&identity.endpoint).is_ok_and(|url| url.scheme() == "http" && !is_nearby(&url));
        let builder = builder.with_unsigned_payload(!hashes_payload);
        let builder = builder.with_retry(no_retries()).with_http_connector(transport.clone());
        let store = usable(builder.clone().with_disable_bulk_delete(true).build(), &identity)?;

        let setting = |key| builder.get_config_value(&key).unwrap_or_default().to_ascii_lowercase();
        let requester_pays = ["requester", "true", "1", "on", "yes", "y"].contains(&&*setting(RequestPayer));
        let region = builder.get_config_value(&Region).unwrap_or_default();
        let signer = Signer::Aws { credentials: store.credentials().clone(), region, requester_pays };
        let (bucket_url, signer) = (identity.bucket_url.clone(), identity.origin.is_some().then_some(signer));
        let uploads = bucket_url.map(|bucket_url| UploadLister::new(&transport, bucket_url, signer));

        let bulk_delete = builder.build().ok().map(|store| Arc::new(store) as _);
        Ok(Self { bulk_delete, hashes_payload, uploads, ..Self::full(store, transport, identity) })
    }
}

fn usable<S>(store: object_store::Result<S>, identity: &Identity) -> Result<S, String> {
    store.map_err(|error| identity.scrub(format!("its settings are not usable ({}): {error}", identity.describe())))
}
