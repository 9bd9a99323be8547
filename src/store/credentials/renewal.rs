//! A key that is fetched again from where it came, when it runs out or a store refuses it.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use tracing::{debug, info, warn};

use super::key::{FromKey, Key, Lease};
use super::program::Program;
use super::variables::{Layer, Place};
use crate::budget::lock;

/// A key is renewed this long before it expires, or half way there if that is later.
const LEAD: Duration = Duration::from_mins(5);
/// The least time between two tries that no refusal has asked for.
const SHORTEST_LEASE: Duration = Duration::from_secs(1);
/// A program is not run more often than this for refusals that may have nothing to do with the key.
const DOUBTFUL_RUNS: Duration = Duration::from_secs(10);
/// How many secrets of earlier keys are still struck from messages.
const REMEMBERED: usize = 8;

/// How often the source is asked while a new key is waited for.
const POLL: Duration = Duration::from_secs(1);

/// A job opens several stores with one key. They share it, so that a program asks for its password once.
static IN_USE: Mutex<Vec<Weak<Keys>>> = Mutex::new(Vec::new());
static FIRST_RUN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Takes one cloud's key from a place's settings.
pub type Extract = fn(&Layer) -> Result<Lease, String>;

enum Source {
    Fixed,
    Settings(Place, Extract),
    Program(Program),
}

pub struct Keys {
    source: Source,
    origin: String,
    state: Mutex<State>,
    /// Held while the source is asked.
    asking: tokio::sync::Mutex<()>,
}

struct State {
    key: Key,
    /// Counts the changes of the key, and the times that its source was asked.
    seen: Seen,
    renew_at: Option<SystemTime>,
    secrets: VecDeque<String>,
    /// Why the last renewal failed.
    problem: Option<String>,
    awaited_since: Option<Instant>,
    /// When a program last ran for a doubtful refusal, unless its new key then helped.
    last_doubtful: Option<Instant>,
    /// Whether any store has taken any of its keys.
    has_worked: bool,
}

/// Which key a request was made with.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    changes: u64,
    askings: u64,
}

impl Keys {
    fn new(lease: Lease, source: Source, origin: String) -> Arc<Self> {
        let (renew_at, secrets) = (renewal_time(lease.expires), lease.key.secrets().into());
        let state = State {
            key: lease.key,
            seen: Seen::default(),
            renew_at,
            secrets,
            problem: None,
            awaited_since: None,
            last_doubtful: None,
            has_worked: false,
        };
        let keys = Arc::new(Self { source, origin, state: Mutex::new(state), asking: Default::default() });
        lock(&IN_USE).push(Arc::downgrade(&keys));
        keys
    }

    fn in_use(is_same: impl Fn(&Self) -> bool) -> Option<Arc<Self>> {
        let mut all = lock(&IN_USE);
        all.retain(|keys| keys.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).find(|keys| is_same(keys))
    }

    /// A new key comes from this layer alone: a file that is being rewritten must not give way to another identity.
    pub(super) fn from_layer(layer: &Layer, extract: Extract) -> Result<Arc<Self>, String> {
        let source = layer.place.clone().map_or(Source::Fixed, |place| Source::Settings(place, extract));
        let lease = extract(layer)?;
        let shared = Self::in_use(|keys| keys.origin == layer.origin && keys.current() == lease.key);
        Ok(shared.unwrap_or_else(|| Self::new(lease, source, layer.origin.clone())))
    }

    pub(super) async fn from_program(program: Program) -> Result<Arc<Self>, String> {
        let _alone = FIRST_RUN.lock().await;
        if let Some(keys) = Self::in_use(|keys| matches!(&keys.source, Source::Program(other) if *other == program)) {
            return Ok(keys);
        }
        let (lease, origin) = (program.run(&[]).await?, program.origin.clone());
        Ok(Self::new(lease, Source::Program(program), origin))
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn can_change(&self) -> bool {
        !matches!(self.source, Source::Fixed)
    }

    pub fn secrets(&self) -> Vec<String> {
        lock(&self.state).secrets.iter().cloned().collect()
    }

    /// Why the last renewal failed, if it did.
    pub fn problem(&self) -> Option<String> {
        lock(&self.state).problem.clone()
    }

    pub(super) fn current(&self) -> Key {
        lock(&self.state).key.clone()
    }

    pub fn has_worked(&self) -> bool {
        lock(&self.state).has_worked
    }

    /// Comes after a request has succeeded, which it may have done only `with_new_key`.
    pub fn note_success(&self, with_new_key: bool) {
        let mut state = lock(&self.state);
        state.has_worked = true;
        state.last_doubtful.take_if(|_| with_new_key);
    }

    /// Comes before each request, and renews a key that is about to expire. Other requests go on with the old one.
    pub async fn ready(&self) -> Seen {
        let is_due = lock(&self.state).renew_at.is_some_and(|time| time <= SystemTime::now());
        if is_due && let Ok(_asking) = self.asking.try_lock() {
            self.ask().await;
        }
        lock(&self.state).seen
    }

    /// Whether there is another key than the one that was refused. Unless the store `blames` the key, it may only
    /// lack a permission. Requests that are refused together share one asking.
    pub async fn replace(&self, refused: Seen, blames: bool) -> bool {
        let _asking = self.asking.lock().await;
        let (now, last_doubtful) = {
            let state = lock(&self.state);
            (state.seen, state.last_doubtful)
        };
        let is_costly = !blames && matches!(self.source, Source::Program(_));
        let is_too_soon = is_costly && last_doubtful.is_some_and(|time| time.elapsed() < DOUBTFUL_RUNS);
        if now.changes == refused.changes && now.askings == refused.askings && !is_too_soon {
            self.ask().await;
            lock(&self.state).last_doubtful = is_costly.then(Instant::now).or(last_doubtful);
        }
        lock(&self.state).seen.changes != refused.changes
    }

    /// The same for a key that has run out: whatever renews it may be up to `patience` late.
    pub async fn await_another(&self, refused: Seen, patience: Duration) -> bool {
        let mut askings = refused.askings;
        while !self.replace(Seen { askings, ..refused }, true).await {
            let since = *lock(&self.state).awaited_since.get_or_insert_with(|| {
                warn!("the key from {} no longer works: waiting {} s for a new one", self.origin, patience.as_secs());
                Instant::now()
            });
            if since.elapsed() >= patience {
                return false;
            }
            askings = lock(&self.state).seen.askings;
            tokio::time::sleep(POLL).await;
        }
        true
    }

    async fn ask(&self) {
        let found = match &self.source {
            Source::Fixed => return,
            Source::Program(program) => program.run(&self.secrets()).await,
            Source::Settings(place, extract) => {
                let (place, extract) = (place.clone(), *extract);
                let reading = tokio::task::spawn_blocking(move || extract(&place.read_again()?));
                reading.await.unwrap_or_else(|error| Err(error.to_string()))
            }
        };
        let mut state = lock(&self.state);
        state.seen.askings += 1;
        match found {
            Ok(Lease { key, expires }) => {
                (state.renew_at, state.problem) = (renewal_time(expires), None);
                if key != state.key {
                    info!("took a new key from {}", self.origin);
                    state.secrets.extend(key.secrets());
                    let forgotten = state.secrets.len().saturating_sub(REMEMBERED);
                    state.secrets.drain(..forgotten);
                    (state.key, state.awaited_since) = (key, None);
                    state.seen.changes += 1;
                }
            }
            Err(problem) => {
                match state.problem {
                    None => warn!("the key could not be renewed: {problem}"),
                    Some(_) => debug!("the key could not be renewed: {problem}"),
                }
                (state.renew_at, state.problem) =
                    (state.renew_at.map(|_| SystemTime::now() + LEAD / 10), Some(problem));
            }
        }
    }

    /// For one of object_store's builders.
    pub(super) fn provider<C: FromKey>(self: &Arc<Self>) -> Arc<Provider<C>> {
        Arc::new(Provider(self.clone(), PhantomData))
    }
}

/// `None` for a key that has expired already: its source has no better one, or this machine's clock is off, and only
/// the store can tell.
fn renewal_time(expires: Option<SystemTime>) -> Option<SystemTime> {
    let now = SystemTime::now();
    let left = expires?.duration_since(now).ok()?;
    Some(now + (left - LEAD.min(left / 2)).max(SHORTEST_LEASE))
}

pub struct Provider<C>(Arc<Keys>, PhantomData<C>);

impl<C> std::fmt::Debug for Provider<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the key from {}", self.0.origin)
    }
}

#[async_trait]
impl<C: FromKey> CredentialProvider for Provider<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let malformed =
            || object_store::Error::Generic { store: "key", source: format!("{self:?} is malformed").into() };
        C::from_key(self.0.current()).map(Arc::new).ok_or_else(malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_renewed_ahead_of_its_end_and_never_in_a_loop() {
        let after = |seconds: u64| {
            let now = SystemTime::now();
            let time = renewal_time(Some(now + Duration::from_secs(seconds)))?;
            Some(time.duration_since(now).unwrap().as_secs_f64().round() as u64)
        };
        assert_eq!([3600, 60, 1].map(after), [Some(3300), Some(30), Some(1)]);
        assert_eq!(renewal_time(Some(SystemTime::UNIX_EPOCH)), None);
    }
}
