//! A plan as a comment for a pull request: a summary, and each step's diff in a fold.
//!
//! Whatever comes from a chart or a cluster is inside a code block or `<code>`, where GitHub makes no markup, link or
//! mention of it. When not everything fits, errors and deletions are the last to go.

use gco_converge::plan::Explained;
use gco_k8s::Action;

use super::diff::{self, Line};
use super::plan::{ESTIMATE, Plan, counts, destroys, error_of};
use crate::terminal::{cut, wrap};

/// GitHub takes 65,536 characters. This leaves a workflow room for a line of its own.
const MOST_BYTES: usize = 65_000;
const MOST_STEPS: usize = 60;
const NAME_COLUMNS: usize = 100;
const LINE_COLUMNS: usize = 160;
/// A longer line of a diff is cut.
const LONGEST_LINE: usize = 4 * LINE_COLUMNS;
/// Kept back in each fold, for the line that counts what is left out.
const CLOSING_BYTES: usize = 60;
const SHORTENED: &str = "Parts are left out to fit a comment. `gco addons plan` prints everything.\n";

pub fn plan(plan: &Plan, full: bool) -> String {
    let mut text = format!("### Plan for {}\n\n**{}**\n\n", code(&plan.title), plan.summary());
    if plan.is_estimate {
        text += &format!("> {ESTIMATE}\n\n");
    }
    let mut steps: Vec<_> = plan.steps.iter().collect();
    if steps.len() > MOST_STEPS {
        steps.sort_by_key(|step| (error_of(step).is_none(), !step.plan.changes.iter().any(destroys)));
    }
    let unlisted = steps.split_off(MOST_STEPS.min(steps.len()));
    if !steps.is_empty() {
        text += "| Step | Create | Change | Delete | Keep | |\n|---|--:|--:|--:|--:|---|\n";
        text.extend(steps.iter().map(|step| row(&code(&step.plan.step), &[step])));
        text.extend((!unlisted.is_empty()).then(|| row(&format!("{} more", unlisted.len()), &unlisted)));
        text.push('\n');
    }

    // Each gets an equal share of the room, and what a small one leaves goes to the larger ones.
    let folds: Vec<_> = steps.iter().map(|step| Fold::new(step, full)).collect();
    let mut by_size: Vec<_> = folds.iter().map(|fold| fold.text(usize::MAX).0.len()).enumerate().collect();
    by_size.sort_by_key(|&(_, size)| size);
    let mut room = MOST_BYTES.saturating_sub(text.len() + SHORTENED.len());
    let (mut texts, mut is_whole) = (vec![String::new(); folds.len()], unlisted.is_empty());
    for (done, (index, _)) in by_size.into_iter().enumerate() {
        let (fold, has_everything) = folds[index].text(room / (folds.len() - done));
        is_whole &= has_everything;
        room -= fold.len();
        texts[index] = fold;
    }
    text + &texts.concat() + if is_whole { "" } else { SHORTENED }
}

fn row(name: &str, steps: &[&Explained]) -> String {
    let changes = || steps.iter().flat_map(|step| &step.plan.changes);
    let [create, change, delete, keep] = counts(changes());
    let warning = match changes().any(|change| change.action == Action::Recreated) {
        _ if steps.iter().any(|step| error_of(step).is_some()) => "**error**",
        true => "**recreates**",
        false => "",
    };
    format!("| {name} | {create} | {change} | {delete} | {keep} | {warning} |\n")
}

/// Markdown is still read between HTML tags, so every character that it could act on becomes a reference.
fn code(text: &str) -> String {
    let is_plain = |character: char| !character.is_ascii_punctuation() || character == '-';
    let spell = |character: char| {
        if is_plain(character) { character.into() } else { format!("&#{};", character as u32) }
    };
    format!("<code>{}</code>", cut(text, NAME_COLUMNS).chars().map(spell).collect::<String>())
}

/// A line of a `diff` block, whose sign must be in the first column.
fn diff_lines(sign: char, indent: usize, text: &str) -> String {
    let lines = text.lines().flat_map(|line| wrap(&cut(line, LONGEST_LINE), "", Some(LINE_COLUMNS)));
    // Three backticks can close the block only with at most three spaces before them.
    lines
        .map(|line| {
            format!("{sign}{:indent$}{line}\n", "", indent = indent.max(if sign == ' ' { 4 } else { 1 }))
        })
        .collect()
}

struct Fold {
    opening: String,
    /// Each with how long it stays when room is short: the lowest longest.
    parts: Vec<(u8, String)>,
}

impl Fold {
    const CLOSING: &str = "```\n\n</details>\n\n";

    fn new(step @ Explained { plan, remarks, .. }: &Explained, full: bool) -> Self {
        let lines = |rank, sign, text: &str| {
            text.lines().map(|line| (rank, diff_lines(sign, 1, line))).collect::<Vec<_>>()
        };
        let mut parts: Vec<_> = plan.error.iter().flat_map(|error| lines(0, '!', error)).collect();
        parts.extend(plan.note.iter().flat_map(|note| lines(1, '#', note)));
        for change in &plan.changes {
            let is_grave = destroys(change) || change.refusal.is_some();
            for (index, Line { indent, sign, text, .. }) in diff::lines(change, full).into_iter().enumerate()
            {
                let rank = match (index == 0 || sign == '!', is_grave) {
                    (true, true) => 1,
                    (true, false) => 2,
                    (false, _) => 4,
                };
                parts.push((rank, diff_lines(sign, indent - 1, &text)));
            }
        }
        parts.extend(remarks.iter().flat_map(|remark| lines(3, '#', remark)));
        let open = if error_of(step).is_some() { " open" } else { "" };
        Self {
            opening: format!("<details{open}><summary>{}</summary>\n\n```diff\n", code(&plan.step)),
            parts,
        }
    }

    /// At most `room` bytes, and whether that is all of it.
    fn text(&self, room: usize) -> (String, bool) {
        let frame = self.opening.len() + Self::CLOSING.len();
        let is_whole = frame + self.parts.iter().map(|(_, text)| text.len()).sum::<usize>() <= room;
        let Some(mut left) = room.checked_sub(frame + if is_whole { 0 } else { CLOSING_BYTES }) else {
            return (String::new(), false);
        };
        let mut chosen: Vec<_> = (0..self.parts.len()).collect();
        chosen.sort_by_key(|&index| self.parts[index].0);
        let fits =
            |index: &usize| left.checked_sub(self.parts[*index].1.len()).map(|rest| left = rest).is_some();
        chosen = chosen.into_iter().take_while(fits).collect();
        chosen.sort_unstable();
        let mut body: String = chosen.iter().map(|&index| self.parts[index].1.as_str()).collect();
        if !is_whole {
            body += &format!("# {} more lines are left out\n", self.parts.len() - chosen.len());
        }
        (format!("{}{body}{}", self.opening, Self::CLOSING), is_whole)
    }
}

#[cfg(test)]
mod tests {
    use gco_k8s::{Change, FieldChange, ObjectRef};

    use super::*;

    fn step(name: &str, objects: usize, text: &str) -> Explained {
        let change = |index| {
            let fields = vec![FieldChange {
                path: text.into(),
                before: Some("a\nb".into()),
                after: Some(text.into()),
            }];
            let object = ObjectRef::new("v1", "ConfigMap", None, &format!("{index}{text}"));
            Change { fields, ..Change::new(object, Action::Updated) }
        };
        let mut step = Explained::default();
        (step.plan.step, step.plan.changes) = (name.into(), (0..objects).map(change).collect());
        step
    }

    #[test]
    fn any_plan_fits_and_keeps_its_last_deletion_and_error() {
        let (wide, name) = ("😀".repeat(2_000), "_".repeat(500));
        for (steps, objects, text, name) in
            [(1, 3_000, "x", "a"), (1, 30, &*wide, "a"), (700, 2, "x", "a"), (90, 2, &wide, &name)]
        {
            let mut steps = vec![step(name, objects, text); steps];
            let last = &mut steps.last_mut().unwrap().plan;
            last.changes.push(Change::new(ObjectRef::new("v1", "Service", None, "gone"), Action::Deleted));
            last.error = Some("the cause".into());
            let text = plan(&Plan { title: wide.clone(), steps, is_estimate: true }, true);
            assert!(text.len() <= MOST_BYTES && text.ends_with(SHORTENED), "{}", text.len());
            assert!(text.contains("- Service/gone\n") && text.contains("! the cause\n"), "{text}");
            assert_eq!(text.matches("<details").count(), text.matches(Fold::CLOSING).count());
        }
    }
}
