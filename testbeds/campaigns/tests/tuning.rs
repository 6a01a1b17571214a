use weir_campaigns::{
    contest::{self, Contest},
    reduction::{CASES, Fidelity},
};
use weir_tuner::SearchRange;

#[test]
fn a_quarter_of_the_budget_beats_paraleon_plus_and_the_published_sets() {
    let mut entrants = contest::peers().unwrap();
    entrants.retain(|(name, _)| !["anneal", "random", "plain"].contains(&name.as_str()));
    let ours = entrants.iter().position(|(name, _)| name == "anneal, 50").unwrap();
    let contest = Contest::hold(entrants, 105..109, &[1], SearchRange::Tested).unwrap();
    let mut gains = contest.gains();
    let ours = gains.remove(ours);
    assert!(gains.len() == 10 && gains.iter().all(|&theirs| theirs < ours), "{contest}");
}

#[test]
fn the_reduced_twin_follows_the_exact_one_through_a_checkpoint() {
    let checkpoint = CASES.into_iter().filter(|case| case.0 == "checkpoint").collect::<Vec<_>>();
    let fidelity = Fidelity::measure(&checkpoint, 3, &[11, 12]).unwrap();
    assert!(fidelity.0[0].errors().iter().sum::<f64>() / 3.0 < 0.1, "{fidelity}");
    assert!(fidelity.0[0].winner.mean_fct < 1.0, "{fidelity}");
}
