//! Carries one receiver's messages, one request at a time, so that none overtakes another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tracing::{error, info};
use weir_model::units::Timestamp;

use crate::{
    Event, Kind, Message, Receiver,
    pager::{Office, State},
    receivers::{Again, Refusal},
    text::between,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// For how long Alertmanager asks to be told again of a resolve.
const RESOLVES_REPEATED_FOR: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Courier {
    name: String,
    failures_in_a_row: u32,
    /// These wait until all others have had a turn, so that one bad message holds up no other.
    failed: HashSet<i64>,
    /// When its quota will be whole again.
    quota_full_at: Option<Instant>,
    /// A receiver that has said that it is gone. A reload makes a new one.
    gone: Option<Arc<Receiver>>,
    /// The rest are for Alertmanager, which forgets what it is not told again.
    repeated_at: Option<Instant>,
    resolved: HashMap<String, Message>,
}

enum Errand {
    Deliver(Arc<Receiver>, Vec<Message>),
    Repeat(Arc<Receiver>, Vec<Message>),
    Wait(Duration),
    Stop,
}

pub(crate) async fn run(office: Arc<Office>, name: String) {
    let mut news = office.news.subscribe();
    let mut courier = Courier { name, ..Courier::default() };
    loop {
        let Some(errand) = courier.visit(&office, Courier::next_errand).await else { return };
        let (receiver, messages, is_repeat) = match errand {
            Errand::Deliver(receiver, messages) => (receiver, messages, false),
            Errand::Repeat(receiver, messages) => (receiver, messages, true),
            Errand::Wait(longest) => {
                let _ = timeout(longest, news.changed()).await;
                continue;
            }
            Errand::Stop => return,
        };
        let result = receiver.post(&messages).await;
        let pause = courier.visit(&office, move |courier, state| {
            courier.account(state, &result, if is_repeat { 0 } else { messages.len() });
            let wait = match result {
                Ok(()) if is_repeat => courier.repeated(),
                Ok(()) => courier
                    .delivered(state, messages)
                    .max(courier.spend_quota(receiver.kind, Instant::now())),
                Err(refusal) => courier.refused(state, &receiver, &messages, refusal.again),
            };
            wait.max(receiver.kind.spacing())
        });
        sleep(pause.await.unwrap_or_default()).await;
    }
}

impl Courier {
    /// Off the async threads, since whoever holds the state may be waiting for the disk.
    async fn visit<T: Send + 'static>(
        &mut self,
        office: &Arc<Office>,
        work: impl FnOnce(&mut Self, &mut State) -> T + Send + 'static,
    ) -> Option<T> {
        let (mut courier, office) = (std::mem::take(self), office.clone());
        let visit = spawn_blocking(move || (work(&mut courier, &mut office.state()), courier));
        let (result, courier) = visit.await.ok()?;
        *self = courier;
        Some(result)
    }

    fn next_errand(&mut self, state: &mut State) -> Errand {
        if state.is_closed {
            return Errand::Stop;
        }
        let is_gone =
            |receiver: &_| self.gone.as_ref().is_some_and(|gone| Arc::ptr_eq(gone, receiver));
        let receiver = state.posts.get(&self.name).and_then(|post| post.receiver.clone());
        let Some(receiver) = receiver.filter(|receiver| !is_gone(receiver)) else {
            return Errand::Wait(LONGEST_BACKOFF);
        };
        let mut ready = state.alarms.outbox.ready(&self.name);
        if ready.iter().all(|message| self.failed.contains(&message.id)) {
            self.failed.clear();
        }
        ready.sort_by_key(|message| self.failed.contains(&message.id));
        let since_repeat = self.repeated_at.map_or(Duration::MAX, |time| time.elapsed());
        let repeat_in = receiver.resend.saturating_sub(since_repeat);
        // New messages go first, but cannot put a repeat off for long.
        let may_repeat =
            ready.is_empty() || (self.failures_in_a_row == 0 && self.repeated_at.is_some());
        if receiver.kind == Kind::Alertmanager && repeat_in.is_zero() && may_repeat {
            let standing = self.standing(state, Timestamp::now());
            if !standing.is_empty() {
                return Errand::Repeat(receiver, standing);
            }
            self.repeated();
        }
        match receiver.kind.batch(ready) {
            batch if batch.is_empty() && repeat_in.is_zero() => Errand::Wait(receiver.resend),
            batch if batch.is_empty() => Errand::Wait(repeat_in),
            batch => Errand::Deliver(receiver, batch),
        }
    }

    /// What the receiver has been told, and that still holds.
    fn standing(&mut self, state: &State, now: Timestamp) -> Vec<Message> {
        self.resolved.retain(|_, resolve| between(resolve.time, now) < RESOLVES_REPEATED_FOR);
        let open = state.alarms.open().filter_map(|alarm| {
            let told = *alarm.paged.get(&self.name)?;
            let mut alarm = alarm.clone();
            alarm.finding.severity = told;
            let event = Event::Trigger { alarm: alarm.into(), replaces: None };
            Some(Message { id: 0, time: now, event })
        });
        let has_no_news = |message: &Message| {
            state.alarms.outbox.queue(&self.name, &message.event.subject()).is_none()
        };
        open.chain(self.resolved.values().cloned()).filter(has_no_news).collect()
    }

    /// A trouble is logged when it begins, and not at each attempt.
    fn account(&mut self, state: &mut State, result: &Result<(), Refusal>, count: usize) {
        let Some(health) = state.posts.get_mut(&self.name).map(|post| &mut post.health) else {
            return;
        };
        match (result, &health.error) {
            (Err(Refusal { why, .. }), None) => {
                error!("receiver {}: {why}", self.name)
            }
            (Ok(()), Some(_)) => info!("receiver {} accepts messages again", self.name),
            _ => {}
        }
        health.error = result.as_ref().err().map(|refusal| refusal.why.clone());
        if result.is_ok() {
            health.delivered += count as u64;
            self.failures_in_a_row = 0;
            self.failed.clear();
        } else {
            health.failures += 1;
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        }
    }

    /// Gives the time until there is quota for another message.
    fn spend_quota(&mut self, kind: Kind, now: Instant) -> Duration {
        let Some((burst, pause)) = kind.quota() else { return Duration::ZERO };
        let full_at = self.quota_full_at.map_or(now, |time| time.max(now)) + pause;
        self.quota_full_at = Some(full_at);
        (full_at - now).saturating_sub(pause * (burst - 1))
    }

    fn repeated(&mut self) -> Duration {
        self.repeated_at = Some(Instant::now());
        Duration::ZERO
    }

    fn delivered(&mut self, state: &mut State, messages: Vec<Message>) -> Duration {
        if let Some(mirror) = &mut state.mirror {
            // The next save tries again, and reports it.
            let _ = mirror.forget(&messages);
        }
        let receiver = state.posts.get(&self.name).and_then(|post| post.receiver.as_ref());
        let forgets = receiver.is_some_and(|receiver| receiver.kind == Kind::Alertmanager);
        for message in messages {
            state.alarms.outbox.remove(&self.name, &message);
            self.resolved.remove(&message.event.subject());
            if forgets && matches!(message.event, Event::Resolve { .. }) {
                self.resolved.insert(message.event.subject(), message);
            }
        }
        Duration::ZERO
    }

    /// Gives the time to wait.
    fn refused(
        &mut self,
        state: &mut State,
        receiver: &Arc<Receiver>,
        messages: &[Message],
        again: Again,
    ) -> Duration {
        self.failed.extend(messages.iter().map(|message| message.id));
        let doubled = FIRST_BACKOFF * 2u32.pow((self.failures_in_a_row - 1).min(10));
        let jitter = f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX);
        let backoff = doubled.min(LONGEST_BACKOFF).mul_f64(0.5 + 0.5 * jitter);
        match again {
            Again::Soon => {}
            Again::After(wait) => return wait.max(backoff),
            Again::NotThis => {
                for message in messages.iter().filter(|message| message.id != 0) {
                    state.alarms.outbox.set_aside(&self.name, message);
                }
            }
            Again::Never => self.gone = Some(receiver.clone()),
        }
        backoff
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_flood_keeps_to_each_of_teams_limits() {
        let (mut courier, start, mut sent) =
            (Courier::default(), Instant::now(), vec![Duration::ZERO]);
        while let Some(&last) = sent.last().filter(|last| last.as_secs() < 86_400) {
            sent.push(
                last + courier.spend_quota(Kind::Teams, start + last).max(Kind::Teams.spacing()),
            );
        }
        for (most, seconds) in [(4, 1), (60, 30), (100, 3600), (150, 7200), (1800, 86_400)] {
            assert!(
                sent.windows(most + 1).all(|run| (run[most] - run[0]).as_secs() >= seconds),
                "{most}"
            );
        }
        assert_eq!(sent[40].as_secs(), 40);
    }
}
