//! The right to change a target, among processes that share only storage and have no conditional writes.
//!
//! A process first stores its claim, and then looks for rivals' claims: of two rivals at least one sees the other.
//! A claim is two files. The *pulse* is rewritten to show that its holder lives. The *token* is written once, and
//! whoever takes a silent claim's place deletes it, which is how a holder that wakes up learns that it is displaced.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::budget::lock;
use crate::error::{Error, Result};
use crate::record::{HEARTBEAT, Liveness, Presence, STALLED_AFTER, read_json, write_json};
use crate::store::{Fence, Store};
use crate::workers::Spawned;

const CLAIM: &str = "claim.";
const PULSE: &str = ".json";
const TOKEN: &str = ".token";
/// How long a pulse entitles its holder to write. Rivals wait longer, which allows for clocks that differ a little.
const TERM: Duration = Duration::from_secs(45);
/// How long the first of two rivals that start together waits for the other to give up.
const CONTEST: Duration = Duration::from_secs(2);
/// How long a run that is stopped, or whose store is down, tries to take its claim away.
const PARTING: Duration = Duration::from_millis(400);

/// Whom a claim shares the target with.
#[derive(Clone, PartialEq)]
pub enum Sharing {
    /// Every process of the job whose fingerprint has this id.
    Job(String),
    /// The same, but for those that run this very task.
    OtherTasks(String, u32),
    /// Nobody.
    Alone,
}

impl Sharing {
    fn prefix(&self) -> String {
        match self {
            Self::Job(id) => format!("{CLAIM}{id}."),
            Self::OtherTasks(id, task) => format!("{CLAIM}{id}.task-{task}."),
            Self::Alone => format!("{CLAIM}alone."),
        }
    }

    fn admits(&self, name: &str) -> bool {
        match self {
            Self::Job(_) => name.starts_with(&self.prefix()),
            Self::OtherTasks(id, _) => Self::Job(id.clone()).admits(name) && !name.starts_with(&self.prefix()),
            Self::Alone => false,
        }
    }
}

pub struct Claim {
    holder: Arc<Holder>,
    beating: Mutex<Option<Spawned<()>>>,
    /// Not in the holder, which stores keep for a moment after their run has ended.
    _presence: Presence,
}

struct Holder {
    folder: Store,
    /// The nearest folder that existed, and the way from there. A claim that is taken away leaves no new folder.
    above: (Store, String),
    target: String,
    id: String,
    /// Its files, without their endings. The last is in force. Locked while they are written.
    names: tokio::sync::Mutex<Vec<String>>,
    tenure: Mutex<Tenure>,
}

#[derive(Clone, Copy)]
enum Tenure {
    Unraised,
    /// By two clocks: one stands still while the machine sleeps, and the other can be set.
    Renewed(Instant, SystemTime),
    Over,
}

/// Another process's claim. It has no pulse if a crash left the file unreadable.
struct Rival {
    name: String,
    pulse: Option<Liveness>,
}

impl Claim {
    /// A claim on `target` that is to be kept in `folder`. Writes nothing yet.
    pub fn new(folder: &Store, target: String) -> Self {
        let (folder, tenure) = (folder.transient(), Mutex::new(Tenure::Unraised));
        let (above, presence) = (folder.nearest_existing(), Presence::new());
        let holder = Holder { folder, above, target, id: presence.id.clone(), names: Default::default(), tenure };
        Self { holder: Arc::new(holder), beating: Mutex::default(), _presence: presence }
    }

    /// For the stores that this claim protects.
    pub fn fence(&self) -> Arc<dyn Fence> {
        self.holder.clone()
    }

    /// Returns once this process has the right to the target, and refuses if a rival has.
    pub async fn raise(&self, sharing: &Sharing) -> Result<()> {
        let holder = &self.holder;
        // Looking first spares a job at work the sight of a claim that is bound to lose.
        for rival in holder.rivals(sharing).await? {
            holder.outwait(rival).await?;
        }
        holder.store(sharing).await?;
        let beating = holder.clone();
        *lock(&self.beating) = Some(Spawned::new(async move { beating.keep_beating().await }));

        let started = Instant::now();
        while let Some(rival) = holder.living_rival(sharing).await? {
            if rival.id < holder.id || started.elapsed() > CONTEST {
                return Err(in_use(&holder.target, &rival));
            }
            sleep(CONTEST / 100).await;
        }
        Ok(())
    }

    /// Lets the other processes of a job in, without a moment in which anyone else could come.
    pub async fn share(&self, sharing: &Sharing) -> Result<()> {
        let started = Tenure::now();
        self.holder.store(sharing).await?;
        let mut names = self.holder.names.lock().await;
        self.holder.confirm(&names, started).await?;
        self.holder.remove(&names[0]).await?;
        names.remove(0);
        Ok(())
    }

    /// How many other claims sort before this one. `None` if there is no other.
    pub(super) async fn place_in_line(&self) -> Result<Option<usize>> {
        let (files, own) = (self.holder.folder.children("").await?.files, self.holder.id.as_str());
        let ids = files.iter().filter_map(|file| file.strip_prefix(CLAIM)?.strip_suffix(PULSE)?.rsplit('.').next());
        Ok(ids.filter(|id| *id != own).map(|id| usize::from(id < own)).reduce(|a, b| a + b))
    }

    /// Removes the claims that killed processes left.
    pub async fn sweep(&self) -> Result<()> {
        for rival in self.holder.rivals(&Sharing::Alone).await? {
            if rival.pulse.as_ref().is_none_or(Liveness::is_dead) {
                self.holder.remove(&rival.name).await?;
            }
        }
        Ok(())
    }

    /// Ends the claim of a run with this outcome. A file that stays is cleared by the next run, so it is no error.
    pub async fn lower<T>(&self, outcome: &Result<T>) {
        lock(&self.beating).take();
        let is_in_a_hurry = matches!(outcome, Err(Error::Cancelled | Error::Unavailable { .. }));
        match timeout(if is_in_a_hurry { PARTING } else { HEARTBEAT }, self.holder.end()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) if !is_in_a_hurry => warn!("this run's claim stays in the job's record: {error}"),
            _ => debug!("this run's claim stays in the job's record"),
        }
    }
}

impl Drop for Claim {
    /// A library's process lives on when a run is dropped, and others would take its claim for a living one.
    fn drop(&mut self) {
        let was = std::mem::replace(&mut *lock(&self.holder.tenure), Tenure::Over);
        if let (Tenure::Renewed(..), Ok(runtime)) = (was, tokio::runtime::Handle::try_current()) {
            let holder = self.holder.clone();
            runtime.spawn(async move { holder.end().await });
        }
    }
}

impl Holder {
    async fn store(&self, sharing: &Sharing) -> Result<()> {
        let name = format!("{}{}", sharing.prefix(), self.id);
        let mut names = self.names.lock().await;
        names.push(name.clone());
        if names.len() == 1 {
            *lock(&self.tenure) = Tenure::now();
        }
        write_json(&self.folder, &format!("{name}{PULSE}"), &Liveness::of(&self.id)).await?;
        self.folder.put(&format!("{name}{TOKEN}"), Bytes::new()).await?;
        drop(names);
        if self.check().is_err() { self.renew().await } else { Ok(()) }
    }

    /// The token goes first: a pulse that stays is cleared by the next run, and a token alone would not be.
    async fn remove(&self, name: &str) -> Result<()> {
        let (above, rest) = &self.above;
        for ending in [TOKEN, PULSE] {
            above.delete(vec![crate::key::join(rest, &format!("{name}{ending}"))]).await?;
        }
        Ok(())
    }

    async fn end(&self) -> Result<()> {
        *lock(&self.tenure) = Tenure::Over;
        let mut names = self.names.lock().await;
        while let Some(name) = names.pop() {
            self.remove(&name).await?;
        }
        Ok(())
    }

    async fn keep_beating(&self) -> Result<()> {
        loop {
            sleep(HEARTBEAT).await;
            match self.renew().await {
                Err(displaced @ Error::Displaced { .. }) => return Err(displaced),
                outcome => outcome.unwrap_or_else(|error| debug!("missed a heartbeat: {error}")),
            }
        }
    }

    async fn rivals(&self, sharing: &Sharing) -> Result<Vec<Rival>> {
        let is_friend = |name: &str| name.ends_with(&self.id) || sharing.admits(name);
        'listing: loop {
            let mut rivals = Vec::new();
            for file in self.folder.children("").await?.files {
                let name = file.strip_suffix(PULSE).filter(|name| name.starts_with(CLAIM) && !is_friend(name));
                let Some(name) = name else { continue };
                match read_json(&self.folder, &file).await? {
                    Some(pulse) => rivals.push(Rival { name: name.to_owned(), pulse }),
                    // It may have been shared meanwhile, and then goes on under a name that was not listed.
                    None if name.starts_with(&Sharing::Alone.prefix()) && self.is_unlisted(&file).await? => {
                        continue 'listing;
                    }
                    None => {}
                }
            }
            return Ok(rivals);
        }
    }

    async fn is_unlisted(&self, file: &String) -> Result<bool> {
        Ok(!self.folder.children("").await?.files.contains(file))
    }

    async fn pulse_of(&self, name: &str) -> Result<Option<Liveness>> {
        Ok(read_json(&self.folder, &format!("{name}{PULSE}")).await?.flatten())
    }

    /// Refuses a rival that lives. Of one on another machine, only waiting shows whether it does.
    async fn outwait(&self, Rival { name, pulse }: Rival) -> Result<()> {
        let Some(first) = pulse.filter(Liveness::holds_on) else { return Ok(()) };
        if first.is_alive().is_none() {
            info!("waiting up to a minute to see whether the run on {} is still at work", first.process.host);
        }
        let (started, mut latest) = (Instant::now(), first.clone());
        while latest.is_alive().is_none() && latest.at == first.at && started.elapsed() <= STALLED_AFTER {
            sleep(Duration::from_secs(1)).await;
            match self.pulse_of(&name).await?.filter(Liveness::holds_on) {
                Some(pulse) => latest = pulse,
                None => return Ok(()),
            }
        }
        if latest.is_alive().is_none() && latest.at == first.at {
            // Its clock is ahead of ours, so its pulse never looks old.
            return self.evict(&name, Some(&first)).await?.map_or(Ok(()), |pulse| Err(in_use(&self.target, &pulse)));
        }
        Err(in_use(&self.target, &latest))
    }

    /// Takes the place of the rivals that are silent, and returns one that is not.
    async fn living_rival(&self, sharing: &Sharing) -> Result<Option<Liveness>> {
        for Rival { name, pulse } in self.rivals(sharing).await? {
            let living = match pulse {
                Some(pulse) if pulse.holds_on() => Some(pulse),
                silent => self.evict(&name, silent.as_ref()).await?,
            };
            if living.is_some() {
                return Ok(living);
            }
        }
        Ok(None)
    }

    /// Removes a claim, unless it has a newer pulse than `silent`, which is then returned. Its holder writes the pulse
    /// and then looks for the token, and this does the reverse: so one of the two notices the other.
    async fn evict(&self, name: &str, silent: Option<&Liveness>) -> Result<Option<Liveness>> {
        self.folder.delete(vec![format!("{name}{TOKEN}")]).await?;
        let newer = self.pulse_of(name).await?.filter(|now| silent.is_none_or(|was| was.at != now.at));
        if newer.is_none() {
            self.remove(name).await?;
        }
        Ok(newer)
    }

    /// Comes after a pulse that was begun at `started`: the tenure runs from then, if no token has been taken away.
    async fn confirm(&self, names: &[String], started: Tenure) -> Result<()> {
        let mut is_held = true;
        for name in names {
            is_held &= self.folder.head(&format!("{name}{TOKEN}")).await?.is_some();
        }
        let mut tenure = lock(&self.tenure);
        if !is_held || matches!(*tenure, Tenure::Over) {
            *tenure = Tenure::Over;
            return Err(self.displaced());
        }
        *tenure = started;
        Ok(())
    }

    fn displaced(&self) -> Error {
        Error::Displaced { target: self.target.clone() }
    }
}

impl Tenure {
    fn now() -> Self {
        Self::Renewed(Instant::now(), SystemTime::now())
    }
}

#[async_trait]
impl Fence for Holder {
    fn check(&self) -> Result<()> {
        match *lock(&self.tenure) {
            Tenure::Unraised => Ok(()),
            Tenure::Renewed(steady, wall) if steady.elapsed().max(wall.elapsed().unwrap_or_default()) < TERM => Ok(()),
            _ => Err(self.displaced()),
        }
    }

    async fn renew(&self) -> Result<()> {
        let names = self.names.lock().await;
        let is_over = matches!(*lock(&self.tenure), Tenure::Over);
        let name = names.last().filter(|_| !is_over).ok_or_else(|| self.displaced())?;
        let started = Tenure::now();
        write_json(&self.folder, &format!("{name}{PULSE}"), &Liveness::of(&self.id)).await?;
        self.confirm(&names, started).await
    }
}

pub fn in_use(target: &str, Liveness { process, .. }: &Liveness) -> Error {
    let problem = format!(
        "another run is writing it (process {} on {}). Let it finish, or stop it first",
        process.pid, process.host
    );
    Error::TargetInTheWay { target: target.to_owned(), problem }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Location, Policy};

    /// As if its process had been frozen for two minutes, on another machine.
    async fn fall_silent(claim: &Claim) {
        let (holder, pause) = (&claim.holder, Duration::from_secs(120));
        let mut pulse = Liveness::of(&holder.id);
        pulse.process.host += ".elsewhere";
        pulse.at -= pause.as_secs();
        write_json(&holder.folder, &format!("{}{PULSE}", holder.names.lock().await[0]), &pulse).await.unwrap();
        *lock(&holder.tenure) = Tenure::Renewed(Instant::now(), SystemTime::now() - pause);
    }

    #[tokio::test]
    async fn a_holder_that_wakes_up_goes_on_unless_it_was_displaced() {
        let folder = tempfile::tempdir().unwrap();
        for location in [folder.path().into(), Location::in_store(Arc::new(object_store::memory::InMemory::new()), "")]
        {
            let store = Store::open(&location, "target", &Policy::default()).await.unwrap();
            let [first, second] = [(); 2].map(|()| Claim::new(&store.sub("record"), "target".to_owned()));
            let fenced = store.with_fence(first.fence());
            first.raise(&Sharing::Alone).await.unwrap();
            assert!(matches!(second.raise(&Sharing::Alone).await, Err(Error::TargetInTheWay { .. })));

            fall_silent(&first).await;
            fenced.put("chunk", "first".into()).await.unwrap();
            fall_silent(&first).await;
            second.raise(&Sharing::Alone).await.unwrap();
            for change in [fenced.delete(vec!["chunk".to_owned()]).await, fenced.put("chunk", "late".into()).await] {
                assert!(matches!(change, Err(Error::Displaced { .. })), "{change:?}");
            }
            assert_eq!(store.get("chunk", 9).await.unwrap().unwrap(), "first");
        }
    }
}
