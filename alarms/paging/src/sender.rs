//! Sends one receiver's messages, one request at a time, so that none overtakes another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tracing::{error, info};
use weir_model::units::Timestamp;

use crate::{
    Event, Kind, Message, Receiver,
    receivers::{Again, Refusal},
    state::{SharedState, State},
    text::between,
};

/// The jitter adds up to as much again, so the waits run from a quarter of a second to 30.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();
const IDLE_WAIT: Duration = Duration::from_secs(30);
/// For how long Alertmanager asks to be told again of a resolve.
const RESOLVES_REPEATED_FOR: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Sender {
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

enum Step {
    Deliver(Arc<Receiver>, Vec<Message>),
    Repeat(Arc<Receiver>, Vec<Message>),
    Wait(Duration),
    Stop,
}

pub(crate) async fn run(shared: Arc<SharedState>, name: String) {
    let mut changed = shared.changed.subscribe();
    let mut sender = Sender { name, ..Sender::default() };
    loop {
        let Some(step) = sender.with_state(&shared, Sender::next_step).await else { return };
        let (receiver, messages, is_repeat) = match step {
            Step::Deliver(receiver, messages) => (receiver, messages, false),
            Step::Repeat(receiver, messages) => (receiver, messages, true),
            Step::Wait(longest) => {
                let _ = timeout(longest, changed.changed()).await;
                continue;
            }
            Step::Stop => return,
        };
        let result = receiver.post(&messages).await;
        let pause = sender.with_state(&shared, move |sender, state| {
            sender.account(state, &result, if is_repeat { 0 } else { messages.len() });
            let wait = match result {
                Ok(()) if is_repeat => sender.repeated(),
                Ok(()) => sender
                    .delivered(state, messages)
                    .max(sender.spend_quota(receiver.kind, Instant::now())),
                Err(refusal) => sender.refused(state, &receiver, &messages, refusal.again),
            };
            wait.max(receiver.kind.spacing())
        });
        sleep(pause.await.unwrap_or_default()).await;
    }
}

impl Sender {
    /// Off the async threads, since whoever holds the state may be waiting for the disk.
    async fn with_state<T: Send + 'static>(
        &mut self,
        shared: &Arc<SharedState>,
        work: impl FnOnce(&mut Self, &mut State) -> T + Send + 'static,
    ) -> Option<T> {
        let (mut sender, shared) = (std::mem::take(self), shared.clone());
        let with_state = spawn_blocking(move || (work(&mut sender, &mut shared.state()), sender));
        let (result, sender) = with_state.await.ok()?;
        *self = sender;
        Some(result)
    }

    fn next_step(&mut self, state: &mut State) -> Step {
        if state.is_closed {
            return Step::Stop;
        }
        let is_gone =
            |receiver: &_| self.gone.as_ref().is_some_and(|gone| Arc::ptr_eq(gone, receiver));
        let receiver = state.slots.get(&self.name).and_then(|post| post.receiver.clone());
        let Some(receiver) = receiver.filter(|receiver| !is_gone(receiver)) else {
            return Step::Wait(IDLE_WAIT);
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
            let still_open = self.still_open(state, Timestamp::now());
            if !still_open.is_empty() {
                return Step::Repeat(receiver, still_open);
            }
            self.repeated();
        }
        match receiver.kind.batch(ready) {
            batch if batch.is_empty() && repeat_in.is_zero() => Step::Wait(receiver.resend),
            batch if batch.is_empty() => Step::Wait(repeat_in),
            batch => Step::Deliver(receiver, batch),
        }
    }

    /// What the receiver has been told, and that still holds.
    fn still_open(&mut self, state: &State, now: Timestamp) -> Vec<Message> {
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
        let Some(health) = state.slots.get_mut(&self.name).map(|post| &mut post.health) else {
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
        let receiver = state.slots.get(&self.name).and_then(|post| post.receiver.as_ref());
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
        let backoff = BACKOFF.build().nth(self.failures_in_a_row.clamp(1, 10) as usize - 1);
        let backoff = backoff.unwrap_or_default();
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
        let (mut sender, start, mut sent) =
            (Sender::default(), Instant::now(), vec![Duration::ZERO]);
        while let Some(&last) = sent.last().filter(|last| last.as_secs() < 86_400) {
            sent.push(
                last + sender.spend_quota(Kind::Teams, start + last).max(Kind::Teams.spacing()),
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
