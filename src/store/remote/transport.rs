//! The HTTP client under object_store. It paces uploads, reports progress, and keeps all that an error answer says.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, RANGE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use reqwest::redirect;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use url::{Host, Origin, Url};

use super::answer::Answer;
use super::failure::{Failure, causes};
use super::retry::Pulse;
use super::unanswered::Unanswered;
use super::{lenient, tls, unmeasured};
use crate::events::Meter;
use crate::store::credentials::{Identity, strike};
use crate::store::location::{Cloud, StoreKind};
use crate::store::location_text::is_metadata_service;
use crate::store::pacer::Pacer;
use crate::store::policy::Policy;

/// An upload reports progress after each step.
const STEP: usize = 256 << 10;
const MAX_ERROR_BODY: usize = 16 << 10;

#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    /// Requests to any other origin are for credentials.
    store: Origin,
    identity: Identity,
    is_web: bool,
    /// Google's store is also reached as S3, and over the web. Its answers give it away.
    is_google: AtomicBool,
    pacer: Option<Pacer>,
    meter: Arc<Meter>,
    max_requests: usize,
    certificates: Vec<CertificateDer<'static>>,
    /// By whether it needs certificates and whether it may use a proxy. Each is made when first needed.
    clients: [[OnceLock<Result<reqwest::Client, Failure>>; 2]; 2],
}

impl Transport {
    pub fn new(
        kind: &StoreKind,
        identity: &Identity,
        ca_bundle: Option<&str>,
        policy: &Policy,
    ) -> Result<Self, String> {
        let address = identity.bucket_url.as_ref().unwrap_or(&identity.endpoint);
        Ok(Self(Arc::new(Shared {
            store: Url::parse(address).map_err(|error| format!("{address} is not a URL: {error}"))?.origin(),
            identity: identity.clone(),
            is_web: matches!(kind, StoreKind::Web(_)),
            is_google: matches!(kind, StoreKind::Bucket(Cloud::Google, _)).into(),
            pacer: policy.upload.clone(),
            meter: policy.meter.clone(),
            max_requests: policy.max_requests,
            certificates: ca_bundle.map(tls::read_bundle).transpose()?.unwrap_or_default(),
            clients: Default::default(),
        })))
    }

    pub fn is_google(&self) -> bool {
        self.0.is_google.load(Relaxed)
    }

    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        self.0.send(request).await
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Transport").field(&self.0.store).finish()
    }
}

/// Such names are this machine's, although not every system's resolver knows it.
fn is_under_localhost(name: &str) -> bool {
    name.ends_with(".localhost")
}

/// Whether `url` is this machine, or its cloud's metadata service. Neither is reached through a proxy.
pub fn is_nearby(url: &Url) -> bool {
    is_metadata_service(url)
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost" || is_under_localhost(name),
            None => false,
        }
}

fn safe_redirects() -> redirect::Policy {
    redirect::Policy::custom(|attempt| match is_metadata_service(attempt.url()) {
        true => attempt.error("it redirects to a cloud's metadata service"),
        false => redirect::Policy::default().redirect(attempt),
    })
}

impl Shared {
    fn client(&self, url: &Url) -> Result<reqwest::Client, Failure> {
        let (secure, proxied) = (url.scheme() == "https" || self.is_web, !is_nearby(url));
        let build = || {
            let roots = if secure { tls::roots(&self.certificates) } else { RootCertStore::empty() };
            let mut builder = reqwest::Client::builder()
                .tls_backend_preconfigured(tls::config(roots).map_err(|error| Failure::Final(error.to_string()))?)
                .user_agent(concat!("rechunk/", env!("CARGO_PKG_VERSION")))
                .redirect(if self.is_web { safe_redirects() } else { redirect::Policy::none() })
                .pool_max_idle_per_host(self.max_requests)
                // Shorter than S3's own, which would close a connection just as it is used again.
                .pool_idle_timeout(Duration::from_secs(15))
                .http1_only();
            if let Origin::Tuple(_, Host::Domain(name), _) = &self.store
                && is_under_localhost(name)
            {
                let loopback = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), (Ipv6Addr::LOCALHOST, 0).into()];
                builder = builder.resolve_to_addrs(name, &loopback);
            }
            if proxied { builder } else { builder.no_proxy() }.build().map_err(broken)
        };
        self.clients[usize::from(secure)][usize::from(proxied)].get_or_init(build).clone()
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let pulse = Pulse::current();
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|error| Failure::Final(error.to_string()))?;
        let (client, is_for_store) = (self.client(&url)?, url.origin() == self.store);
        let range = head.headers.get(RANGE).cloned();
        let tokens = [AUTHORIZATION.as_str(), "x-amz-security-token"].map(|name| head.headers.get(name).cloned());
        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        let unsent = Arc::new(AtomicU64::new(body.content_length() as u64));
        if body.content_length() > 0 {
            request.headers_mut().insert(CONTENT_LENGTH, body.content_length().into());
            let parts: Vec<Bytes> = body.into_data_stream().filter_map(async |part| part.ok()).collect().await;
            let unsent = unsent.clone();
            let steps = self.in_steps(parts, &pulse).inspect_ok(move |step| {
                unsent.fetch_sub(step.len() as u64, Relaxed);
            });
            *request.body_mut() = Some(reqwest::Body::wrap_stream(steps));
        }
        let response = match request.method().is_safe() {
            true => client.execute(request).await,
            false => Unanswered::new(client.execute(request), unsent, &self.meter.writes).answer().await,
        };
        let response = response.map_err(broken)?;
        pulse.beat();
        if !response.status().is_success() {
            // Tokens that object_store obtained by itself are known from the request alone.
            let tokens = tokens.iter().flatten().filter_map(|value| value.to_str().ok()?.rsplit([' ', ',']).next());
            let secrets: Vec<String> = tokens.map(str::to_owned).chain(self.identity.secrets()).collect();
            return Err(match refusal(response, &secrets).await {
                // Above all, the 404 of a token service must not read as a missing chunk.
                failure if !is_for_store && !failure.is_transient() => {
                    Failure::Final(format!("the service that issues its credentials answered {failure}"))
                }
                failure => failure,
            });
        }
        let (mut head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
        let is_google = unmeasured::is_from_google(&head.headers);
        let is_google = self.is_google.fetch_or(is_google, Relaxed) || is_google;
        if unmeasured::mark(&mut head, is_google) {
            if range.is_some() {
                return Err(Failure::NoRanges);
            }
            if !self.is_web {
                unmeasured::as_listed(&mut head.headers);
            }
        }
        let body = body.into_data_stream().inspect(move |_| pulse.beat()).map(|bytes| bytes.map_err(broken));
        let body = lenient::adapt(range.as_ref(), &mut head, body);
        let frames = body.map(|bytes| bytes.map(Frame::data).map_err(wrapped));
        Ok(HttpResponse::from_parts(head, HttpResponseBody::new(StreamBody::new(frames))))
    }

    /// The connection asks for the next step only when it has room, so each step is a sign of life.
    fn in_steps(&self, parts: Vec<Bytes>, pulse: &Pulse) -> impl Stream<Item = Result<Bytes, Failure>> + use<> {
        let (pacer, pulse, meter) = (self.pacer.clone(), pulse.clone(), self.meter.clone());
        let step = pacer.as_ref().map_or(STEP, Pacer::step);
        let steps = parts.into_iter().flat_map(move |part| {
            (0..part.len()).step_by(step).map(move |start| part.slice(start..part.len().min(start + step)))
        });
        stream::iter(steps).then(move |bytes| {
            let (pacer, pulse, meter) = (pacer.clone(), pulse.clone(), meter.clone());
            async move {
                match pacer {
                    Some(pacer) => pulse.excuse(pacer.pass(bytes.len())).await,
                    None => pulse.beat(),
                }
                meter.outflow.sent.add(bytes.len() as u64);
                Ok(bytes)
            }
        })
    }
}

/// `secrets` are struck before anything is cut short, which could leave a part of one.
async fn refusal(mut response: reqwest::Response, secrets: &[String]) -> Failure {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BODY {
        match response.chunk().await {
            Ok(Some(bytes)) => body.extend_from_slice(&bytes),
            Ok(None) => break,
            Err(error) => return broken(error),
        }
    }
    let body = strike(secrets, String::from_utf8_lossy(&body).into_owned());
    Failure::Answer(Answer::parse(response.status().as_u16(), response.headers(), &body))
}

fn broken(error: reqwest::Error) -> Failure {
    // A signed URL is a secret.
    let error = error.without_url();
    let root = causes(&error).last().map_or_else(String::new, ToString::to_string);
    match causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => Failure::Final(format!(
            "its certificate is not trusted ({root}); for a private authority, set AWS_CA_BUNDLE or SSL_CERT_FILE"
        )),
        Some(rustls::Error::InvalidMessage(_)) if error.is_connect() => {
            Failure::Final("it does not speak HTTPS: does its address start with http://?".into())
        }
        _ if error.is_redirect() || error.is_builder() => Failure::Final(root),
        _ if error.is_connect() => Failure::Connection(format!("cannot connect: {root}")),
        _ => Failure::Connection(format!("the connection broke: {root}")),
    }
}

fn wrapped(failure: Failure) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, failure)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.0.send(request).await.map_err(wrapped)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
