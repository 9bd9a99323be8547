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
mod open_uploads;
mod retry;
mod spacing;
#[cfg(test)]
mod tests;
mod tls;
mod transport;
mod unanswered;
mod unmeasured;
mod upload;
mod upload_lister;

pub use backend::Remote;
