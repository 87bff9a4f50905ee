//! Resolves `depends_on` and `after` into a checked graph, in time linear in its entries and edges.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::entry::Entry;
use crate::error::{Error, suggestion};
use crate::layer::{EDGE_KEYS, RawEntry};

/// In `after`, this means every chart, except others with `after: "*"` and the charts that follow those.
const EVERYTHING: &str = "*";

/// The positions of the entries that one entry follows.
#[derive(Default)]
struct Edges {
    depends_on: Vec<usize>,
    after: Vec<usize>,
    last: bool,
}

impl Edges {
    fn all(&self) -> impl Iterator<Item = usize> {
        self.depends_on.iter().chain(&self.after).copied()
    }
}

/// Sorts `entries`, which match `raw_entries` one for one, and rewrites their `depends_on` and `after` as
/// [`Plan::entries`](crate::Plan::entries) describes.
pub(crate) fn resolve(
    mut entries: Vec<Entry>,
    raw_entries: &IndexMap<String, RawEntry>,
    keep_file_order: bool,
) -> Result<Vec<Entry>, Error> {
    let mut graph = (0..entries.len())
        .map(|index| edges_of(index, &entries, raw_entries, keep_file_order))
        .collect::<Result<Vec<_>, _>>()?;
    expand_last(&mut graph);
    let order = sort(&graph).map_err(|cycle| cycle_error(&cycle, &entries, raw_entries))?;

    if keep_file_order {
        // Enabled and disabled entries each form their own chain.
        let mut previous = [None, None];
        for &index in &order {
            graph[index].after.extend(previous[usize::from(entries[index].enabled)].replace(index));
        }
    }
    for (index, edges) in graph.iter().enumerate() {
        let mut seen = HashSet::new();
        let [depends_on, after] = [&edges.depends_on, &edges.after].map(|targets| {
            let peers = targets.iter().filter(|&&target| entries[target].enabled == entries[index].enabled);
            peers.filter(|&&target| seen.insert(target)).map(|&target| entries[target].name.clone()).collect()
        });
        (entries[index].depends_on, entries[index].after) = (depends_on, after);
    }
    Ok(order.into_iter().map(|index| std::mem::take(&mut entries[index])).collect())
}

fn edges_of(
    index: usize,
    entries: &[Entry],
    raw_entries: &IndexMap<String, RawEntry>,
    keep_file_order: bool,
) -> Result<Edges, Error> {
    let (entry, raw) = (&entries[index], &raw_entries[index]);
    let mut edges = Edges::default();
    for (which, names) in [&entry.depends_on, &entry.after].into_iter().enumerate() {
        let (key, required) = (EDGE_KEYS[which], which == 0);
        let inherited = !raw.declares(key);
        let place = raw.edge_places[which].as_ref().unwrap_or(&raw.place);
        let refuse = |message: String| Err(place.error(format_args!("{}.{key}: {message}", entry.name)));
        for name in names {
            let target = raw_entries.get_index_of(name);
            let unmet = required && entry.enabled && target.is_some_and(|target| !entries[target].enabled);
            match target {
                None if name == EVERYTHING && !required => edges.last = !(inherited && keep_file_order),
                // The user did not write an inherited dependency, so drop it if it would be an error or would
                // change the file's order.
                None if inherited => {}
                Some(target) if inherited && (unmet || (keep_file_order && target > index)) => {}
                None if name == EVERYTHING => {
                    return refuse("\"*\" is for `after`; name each chart here".to_owned());
                }
                None => {
                    let hint = suggestion(name, raw_entries.keys().map(String::as_str));
                    return refuse(format!("the catalog has no chart `{name}`; {hint}"));
                }
                Some(_) if unmet => {
                    return refuse(format!(
                        "`{name}` is disabled; enable it, disable `{}`, or use `after` if only the order matters",
                        entry.name
                    ));
                }
                Some(target) if required => edges.depends_on.push(target),
                Some(target) => edges.after.push(target),
            }
        }
    }
    Ok(edges)
}

/// Puts each `after: "*"` entry after all entries but the other such ones and those that follow them.
fn expand_last(graph: &mut [Edges]) {
    let mut followers = vec![Vec::new(); graph.len()];
    for (index, edges) in graph.iter().enumerate() {
        edges.all().for_each(|target| followers[target].push(index));
    }
    let mut late = vec![false; graph.len()];
    let mut stack: Vec<usize> = (0..graph.len()).filter(|&index| graph[index].last).collect();
    while let Some(index) = stack.pop() {
        if !std::mem::replace(&mut late[index], true) {
            stack.extend(&followers[index]);
        }
    }
    for edges in graph.iter_mut().filter(|edges| edges.last) {
        edges.after.extend((0..late.len()).filter(|&index| !late[index]));
    }
}

/// A topological sort that keeps file order where it can. The error holds the entries of a cycle.
fn sort(graph: &[Edges]) -> Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        New,
        Open,
        Done,
    }
    let mut visits = vec![Visit::New; graph.len()];
    let mut order = Vec::with_capacity(graph.len());
    for start in 0..graph.len() {
        if visits[start] != Visit::New {
            continue;
        }
        visits[start] = Visit::Open;
        let mut path = vec![(start, graph[start].all())];
        while let Some((index, targets)) = path.last_mut() {
            match targets.find(|&target| visits[target] != Visit::Done) {
                Some(target) if visits[target] == Visit::Open => {
                    return Err(path
                        .iter()
                        .map(|(index, _)| *index)
                        .skip_while(|&index| index != target)
                        .collect());
                }
                Some(target) => {
                    visits[target] = Visit::Open;
                    path.push((target, graph[target].all()));
                }
                None => {
                    visits[*index] = Visit::Done;
                    order.push(*index);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

fn cycle_error(cycle: &[usize], entries: &[Entry], raw_entries: &IndexMap<String, RawEntry>) -> Error {
    let names: Vec<&str> =
        cycle.iter().chain(cycle.first()).map(|&index| entries[index].name.as_str()).collect();
    let message =
        format!("dependency cycle: {}; remove one of these from `depends_on` or `after`", names.join(" -> "));
    raw_entries[cycle[0]].place.error(message)
}
