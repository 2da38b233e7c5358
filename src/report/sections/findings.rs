use super::{Detail, frame_name, process_name};
use crate::model::site;
use crate::report::Report;
use crate::report::data::FindingReport;
use crate::report::document::{Card, Part, clean, prose};
use crate::units::plural;

impl Report {
    pub(super) fn finding_cards(&self, detail: Detail) -> Vec<Part> {
        if self.findings.is_empty() {
            return vec![Part::note(
                "None: no failed request, leak, pinned memory, stall, churn or bad free.",
            )];
        }
        // Ranks run one program, so the same finding in each is told once.
        let mut groups: Vec<(&FindingReport, u64)> = Vec::new();
        let mut left_out = 0;
        for found in &self.findings {
            let cause = |of: &'_ FindingReport| {
                (of.finding.kind, of.finding.verdict, of.heap, of.finding.site.clone())
            };
            let same = groups.iter().position(|(first, _)| {
                cause(first) == cause(found) && first.place.key() != found.place.key()
            });
            match same {
                Some(group) => groups[group].1 += 1,
                None if groups.len() < detail.findings => groups.push((found, 0)),
                None => left_out += 1,
            }
        }
        let cards = (1..)
            .zip(groups)
            .map(|(number, (found, others))| Part::Card(self.card(number, found, others, detail)));
        let rest = (left_out > 0).then(|| {
            Part::note(format!("`--format json` has {}.", plural(left_out, "smaller finding")))
        });
        cards.chain(rest).collect()
    }

    fn card(&self, number: usize, found: &FindingReport, others: u64, detail: Detail) -> Card {
        let (finding, catalog) = (&found.finding, self.source.trace.catalog());
        let mut context = format!(
            "{}, in the {} heap of {} on device {}",
            self.when(finding.moment),
            found.heap,
            process_name(&found.place),
            found.place.device,
        );
        if others > 0 {
            context += &format!("; also found for {others} more of the processes and devices");
        }
        // Frames below the site are a library's own business.
        let site = site::site(catalog, finding.stack);
        let frames = catalog.stack(finding.stack).skip_while(|&frame| Some(frame) != site);
        let frames =
            frames.filter(|frame| site.is_some_and(|site| site.language == frame.language));
        Card {
            number,
            title: finding.title(),
            is_failure: finding.kind.is_failure(),
            cost: finding.cost(),
            site: finding.site.as_deref().map(clean),
            context: prose(&context),
            message: prose(&finding.message),
            remedy: prose(&finding.remedy),
            stack: frames.take(detail.frames).map(|frame| clean(&frame_name(frame))).collect(),
            time: finding.moment.time,
        }
    }
}
