//! An S3 server inside the test process, on loopback, whose objects are plain files.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use s3s::auth::SimpleAuth;
use s3s::host::{S3Host, VirtualHost};
use s3s::service::S3ServiceBuilder;
use s3s::validation::NameValidation;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::Sandbox;

/// It has one bucket, `s3://bucket`, and stops when dropped.
pub struct S3 {
    pub address: SocketAddr,
    _runtime: Runtime,
    root: TempDir,
}

/// A bucket may have any name, as a tenant's has in Ceph, and may be named in a host under `s3.localhost`.
struct Names;

impl NameValidation for Names {
    fn validate_bucket_name(&self, _name: &str) -> bool {
        true
    }
}

impl S3Host for Names {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> s3s::S3Result<VirtualHost<'a>> {
        let bucket = host.split_once(".s3.localhost").map(|(bucket, _)| bucket);
        Ok(bucket.into_iter().fold(VirtualHost::new(host), VirtualHost::with_bucket))
    }
}

impl S3 {
    pub const KEY_ID: &str = "dummykey";
    pub const SECRET: &str = "dummy/secret+value";

    /// Starts a server that checks signatures, and puts its endpoint and keys in the sandbox's environment.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let server = Self::serve(Some(SimpleAuth::from_single(Self::KEY_ID, Self::SECRET)));
        sandbox.set("AWS_ENDPOINT_URL", server.endpoint());
        sandbox.set("AWS_ACCESS_KEY_ID", Self::KEY_ID);
        sandbox.set("AWS_SECRET_ACCESS_KEY", Self::SECRET);
        server
    }

    /// Starts a server for requests without a signature.
    pub fn public() -> Self {
        Self::serve(None)
    }

    fn serve(auth: Option<SimpleAuth>) -> Self {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::create_dir(root.path().join("bucket")).unwrap();
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap());
        auth.into_iter().for_each(|auth| service.set_auth(auth));
        service.set_validation(Names);
        service.set_host(Names);
        let service = service.build();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Self { address, _runtime: runtime, root }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The file or folder behind `s3://bucket/{key}`. Tests may read and write it directly.
    pub fn path(&self, key: &str) -> PathBuf {
        self.root.path().join("bucket").join(key)
    }

    /// How many multipart uploads are neither finished nor aborted.
    pub fn open_uploads(&self) -> usize {
        self.upload_ids().len()
    }

    /// Their ids.
    pub fn upload_ids(&self) -> Vec<String> {
        let names = std::fs::read_dir(self.root.path()).unwrap().flatten().map(|entry| entry.file_name());
        names
            .filter_map(|name| Some(name.to_str()?.strip_prefix(".upload-")?.trim_end_matches(".json").into()))
            .collect()
    }
}
