//! Leases workers, and says which are suspect and which are lost.
//!
//! Two clocks are kept apart. A lease runs out by real time. Silence is measured by the pulses of
//! the worker's own gateway, which travel the same way as its heartbeats: while the gateway, the
//! bus or the detector stands still, so does that clock, and no worker is blamed.

mod phi;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::phi::Rhythm;
use super::protocol::{Heartbeat, StopCause, WorkerId};
use super::{LossCause, Member, Roster, RosterVersion, Standing};
use crate::time::Time;

/// How often each gateway says that it is there.
pub const PULSE_INTERVAL: Duration = Duration::from_millis(200);
/// A longer gap between pulses is an outage, and adds only this much to anyone's silence.
const LONGEST_PULSE_GAP: Duration = Duration::from_millis(300);
const GATEWAY_UNHEARD_AFTER: Duration = Duration::from_millis(1500);
const SUSPECT_AT_PHI: f64 = 8.0;
/// The time that a worker has, after its lease, to kill its tasks.
const KILL_MARGIN: Duration = Duration::from_millis(500);
/// How long Weir listens after an outage before it writes off a worker that has not come back.
const TIME_TO_RETURN: Duration = Duration::from_secs(2);
/// How long a lost worker, or a gateway that is not heard, is remembered.
const REMEMBER_FOR: Duration = Duration::from_mins(10);
/// With these, a roster of the longest names fits one NATS message.
const MAX_WORKERS: usize = 3000;
const MAX_LOST: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseSettings {
    pub lease: Duration,
    pub heartbeat_interval: Duration,
}

impl Default for LeaseSettings {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(10),
            heartbeat_interval: Duration::from_millis(500),
        }
    }
}

/// What must outlast the detector. It is committed before any reply or roster goes out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    epoch: u64,
    /// The longest lease that may still be running.
    lease: Duration,
    /// Oldest first. They never get a lease again.
    lost: Vec<Member>,
}

/// The gateway instance and the stream that a message came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub gateway: u64,
    pub stream: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A lease, in answer to the heartbeat with this sequence.
    Lease(u64, LeaseSettings),
    Dismissal,
}

/// A clock that runs only while pulses are heard.
#[derive(Clone, Copy, Debug, Default)]
struct Listening {
    last: Time,
    total: Duration,
}

impl Listening {
    fn since(now: Time) -> Self {
        Self {
            last: now,
            total: Duration::ZERO,
        }
    }

    fn pulse(&mut self, now: Time) {
        self.total += now.since(self.last).min(LONGEST_PULSE_GAP);
        self.last = now;
    }
}

#[derive(Clone, Debug)]
struct Watched {
    member: Member,
    route: Route,
    sequence: u64,
    rhythm: Rhythm,
    renewed: Time,
    /// Its gateway's clock, and that of all gateways, at its last heartbeat.
    heard_at: Duration,
    listened_at: Duration,
}

impl Watched {
    /// Returns whether that is news.
    fn stand(&mut self, standing: Standing, now: Time) -> bool {
        let changed = discriminant(&standing) != discriminant(&self.member.standing);
        if changed {
            (self.member.standing, self.member.since) = (standing, now);
        }
        changed
    }

    fn silence(&self, gateways: &BTreeMap<u64, Listening>) -> Duration {
        let gateway = gateways.get(&self.route.gateway);
        gateway.map_or(Duration::ZERO, |clock| {
            clock.total.saturating_sub(self.heard_at)
        })
    }
}

/// Its `now` must never jump: a lease that seems to end early lets two attempts run.
#[derive(Clone, Debug)]
pub struct Detector {
    settings: LeaseSettings,
    version: RosterVersion,
    started: Time,
    /// The longest lease that an earlier detector gave, until it must have run out.
    inherited_lease: Option<Duration>,
    listening: Listening,
    gateways: BTreeMap<u64, Listening>,
    live: BTreeMap<WorkerId, Watched>,
    lost: BTreeMap<WorkerId, Member>,
    news: Vec<Member>,
    memory_changed: bool,
}

impl Detector {
    pub fn new(settings: LeaseSettings, memory: Memory, now: Time) -> Self {
        // The time keeps epochs rising even if the memory has been wiped.
        let epoch = (memory.epoch + 1).max(now.since(Time::default()).as_millis() as u64);
        let lost = memory.lost.into_iter();
        Self {
            settings,
            version: RosterVersion { epoch, sequence: 0 },
            started: now,
            inherited_lease: Some(memory.lease.max(settings.lease)),
            listening: Listening::since(now),
            gateways: BTreeMap::new(),
            live: BTreeMap::new(),
            lost: lost.map(|member| (member.id.clone(), member)).collect(),
            news: Vec::new(),
            memory_changed: true,
        }
    }

    pub fn pulse(&mut self, gateway: u64, now: Time) {
        self.listening.pulse(now);
        let clock = self.gateways.entry(gateway);
        clock.or_insert(Listening::since(now)).pulse(now);
    }

    /// There is no reply to an old heartbeat, or to a worker beyond the most that Weir takes.
    pub fn heartbeat(
        &mut self,
        id: &WorkerId,
        route: Route,
        heartbeat: &Heartbeat,
        now: Time,
    ) -> Option<Reply> {
        if self.lost.contains_key(id) {
            return Some(Reply::Dismissal);
        }
        let (rhythm, since) = match self.live.get(id) {
            Some(known) if heartbeat.sequence <= known.sequence => return None,
            Some(known) => {
                let mut rhythm = known.rhythm;
                if !heartbeat.early && known.route == route {
                    rhythm.record(known.silence(&self.gateways));
                }
                (rhythm, Some((known.member.standing, known.member.since)))
            }
            None if self.live.len() >= MAX_WORKERS => return None,
            None => (Rhythm::expecting(self.settings.heartbeat_interval), None),
        };
        let standing = if heartbeat.leaving {
            Standing::Leaving
        } else {
            Standing::Trusted
        };
        let unchanged = since.filter(|(before, _)| *before == standing);
        let member = Member {
            id: id.clone(),
            slots: heartbeat.slots,
            standing,
            since: unchanged.map_or(now, |(_, since)| since),
        };
        if unchanged.is_none() {
            self.news.push(member.clone());
        }
        let gateway = self.gateways.entry(route.gateway);
        let watched = Watched {
            member,
            route,
            sequence: heartbeat.sequence,
            rhythm,
            renewed: now,
            heard_at: gateway.or_insert(Listening::since(now)).total,
            listened_at: self.listening.total,
        };
        self.live.insert(id.clone(), watched);
        Some(Reply::Lease(heartbeat.sequence, self.settings))
    }

    /// A worker's stream has ended. That proves nothing about its tasks.
    pub fn closed(&mut self, id: &WorkerId, route: Route, now: Time) {
        if let Some(watched) = self.live.get_mut(id)
            && watched.route == route
            && watched.stand(Standing::Disconnected, now)
        {
            self.news.push(watched.member.clone());
        }
    }

    /// A worker or its watchdog confirms that its tasks have stopped.
    pub fn stopped(&mut self, id: &WorkerId, cause: StopCause, now: Time) -> Reply {
        if !self.lost.contains_key(id) {
            self.lose(id, cause, now);
        }
        Reply::Dismissal
    }

    /// Looks at every worker once.
    pub fn tick(&mut self, now: Time) {
        let mut expired = Vec::new();
        for (id, watched) in &mut self.live {
            let listened = self.listening.total - watched.listened_at;
            if now >= watched.renewed + self.settings.lease + KILL_MARGIN
                && listened >= TIME_TO_RETURN
            {
                expired.push(id.clone());
                continue;
            }
            if watched.member.standing != Standing::Trusted {
                continue;
            }
            let silence = watched.silence(&self.gateways);
            let phi = watched.rhythm.phi(silence);
            let gateway = self.gateways.get(&watched.route.gateway);
            let doubt = if phi >= SUSPECT_AT_PHI {
                let silent_ms = silence.as_millis() as u64;
                Standing::Silent { silent_ms, phi }
            } else if gateway.is_none_or(|clock| now.since(clock.last) > GATEWAY_UNHEARD_AFTER)
                && now.since(watched.renewed) > GATEWAY_UNHEARD_AFTER
            {
                Standing::Unheard
            } else {
                continue;
            };
            watched.stand(doubt, now);
            self.news.push(watched.member.clone());
        }
        for id in expired {
            self.lose(&id, StopCause::LeaseExpired, now);
        }
        if let Some(lease) = self.inherited_lease
            && now >= self.started + lease + KILL_MARGIN
            && self.listening.total >= TIME_TO_RETURN
        {
            self.inherited_lease = None;
            self.memory_changed = true;
        }
        self.forget(now);
    }

    /// The workers whose standing has changed since the last call.
    pub fn take_news(&mut self) -> Vec<Member> {
        std::mem::take(&mut self.news)
    }

    /// What to commit, if it has changed since the last call.
    pub fn take_memory(&mut self) -> Option<Memory> {
        std::mem::take(&mut self.memory_changed).then(|| {
            let mut lost: Vec<_> = self.lost.values().cloned().collect();
            lost.sort_by_key(|member| member.since);
            lost.drain(..lost.len().saturating_sub(MAX_LOST));
            self.lost = lost.iter().map(|m| (m.id.clone(), m.clone())).collect();
            Memory {
                epoch: self.version.epoch,
                lease: self.inherited_lease.unwrap_or(self.settings.lease),
                lost,
            }
        })
    }

    pub fn roster(&mut self) -> Roster {
        self.version.sequence += 1;
        let live = self.live.values().map(|watched| &watched.member);
        Roster {
            version: self.version,
            complete: self.inherited_lease.is_none(),
            members: live.chain(self.lost.values()).cloned().collect(),
        }
    }

    fn lose(&mut self, id: &WorkerId, cause: StopCause, now: Time) {
        let watched = self.live.remove(id);
        let silence = watched.as_ref().map(|known| known.silence(&self.gateways));
        let silence = silence.unwrap_or_default();
        let (cause, silent) = match cause {
            StopCause::Died => (LossCause::Died, Duration::ZERO),
            StopCause::Left => (LossCause::Left, Duration::ZERO),
            // Whoever was away for most of the lease is the one to blame.
            StopCause::LeaseExpired if silence > self.settings.lease / 2 => {
                (LossCause::Silent, silence)
            }
            StopCause::LeaseExpired => (LossCause::Outage, Duration::ZERO),
        };
        let silent_ms = silent.as_millis() as u64;
        let member = Member {
            id: id.clone(),
            slots: watched.map_or(0, |known| known.member.slots),
            standing: Standing::Lost { cause, silent_ms },
            since: now,
        };
        self.news.push(member.clone());
        self.lost.insert(id.clone(), member);
        self.memory_changed = true;
    }

    fn forget(&mut self, now: Time) {
        let remembered = self.lost.len();
        self.lost
            .retain(|_, member| now.since(member.since) < REMEMBER_FOR);
        self.memory_changed |= self.lost.len() < remembered;
        self.gateways
            .retain(|_, clock| now.since(clock.last) < REMEMBER_FOR);
    }
}
