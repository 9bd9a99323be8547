//! Object stores, behind one policy for retries, concurrency and pacing.

mod answer;
mod backend;
mod check;
mod client;
mod connection;
mod diagnosis;
mod failure;
mod fetch;
mod lenient;
mod limiter;
mod list;
mod retry;
#[cfg(test)]
mod tests;
mod tls;
mod transport;
mod upload;

pub use backend::Remote;
