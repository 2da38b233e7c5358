//! What the arrows and the zoom keys do on each screen.

use crate::tui::app::App;
use crate::tui::draw::Action;
use crate::tui::state::{Screen, SitesView, Target};
use crate::tui::work::map::Map;
use crate::tui::work::sites::{Sites, Tree};

impl App {
    pub fn map(&self) -> Option<&Map> {
        self.scene()?.map.as_deref()
    }

    fn tree(&self) -> Option<&Tree> {
        match self.scene()?.sites.as_deref()? {
            Sites::Tree(tree) => Some(tree),
            Sites::Table(_) => None,
        }
    }

    pub(super) fn move_vertically(&mut self, by: isize) {
        let pane = self.state.pane();
        if self.drawn.has_map() {
            self.move_on_map(0, by);
        } else if self.shows_sites(SitesView::Flame) {
            (0..by.abs()).for_each(|_| self.move_on_flame(0, by.signum()));
        } else if self.state.place.screen == Screen::Log && pane == 0 {
            self.move_in_log(by);
        } else {
            // The program's output is counted from its last line.
            let by = if self.state.place.screen == Screen::Log { -by } else { by };
            let last = self.drawn.rows[pane].saturating_sub(1);
            self.state.select(self.state.row(pane).min(last).saturating_add_signed(by).min(last));
        }
    }

    pub(super) fn move_sideways(&mut self, by: isize) {
        if self.drawn.has_map() {
            self.move_on_map(by, 0);
        } else if self.shows_sites(SitesView::Flame) {
            self.move_on_flame(by, 0);
        } else if self.shows_sites(SitesView::Tree) {
            match self.drawn.enter {
                Some(Action::Toggle(key)) if self.drawn.is_open == (by < 0) => self.toggle(key),
                _ => self.move_vertically(by),
            }
        } else {
            self.nudge(by as i64);
        }
    }

    pub(super) fn zoom(&mut self, by: i32) {
        match self.map().filter(|_| self.drawn.has_map()) {
            Some(map) if by > 0 && (map.cell_bytes == 1 || map.cursor.is_none()) => {}
            Some(map) => {
                let address = map.cursor.as_ref().map(|cursor| cursor.address);
                let place = &mut self.state.place;
                place.zoom = place.zoom.saturating_add_signed(by).min(u64::BITS);
                place.address = place.address.or(address);
            }
            None => self.zoom_time(by > 0),
        }
    }

    /// Sideways it goes to the next block or hole, and up or down to the nearest in that row.
    fn move_on_map(&mut self, right: isize, down: isize) {
        let Some((map, cursor)) = self.map().and_then(|map| Some((map, map.cursor.as_ref()?)))
        else {
            return;
        };
        let spots = || (0..).zip(&map.cells).filter_map(|(cell, (_, spot))| Some((cell, (*spot)?)));
        // Keys may come faster than maps.
        let chosen = spots().find(|(_, spot)| Some(spot.address) == self.state.place.address);
        let from: usize = chosen.map_or(cursor.cell, |(cell, _)| cell);
        let piece = map.cells.get(from).and_then(|(_, spot)| *spot).map(|spot| spot.piece);
        let found = match right {
            1.. => spots()
                .find(|&(cell, spot)| cell > from && Some(spot.piece) != piece)
                .or(spots().last()),
            ..0 => {
                let before =
                    spots().filter(|&(cell, spot)| cell < from && Some(spot.piece) != piece);
                before.last().or(spots().next())
            }
            0 => {
                let row = (from / map.width).saturating_add_signed(down);
                spots().min_by_key(|(cell, _)| {
                    (
                        (cell / map.width).abs_diff(row),
                        (cell % map.width).abs_diff(from % map.width),
                    )
                })
            }
        };
        self.state.place.address = found.map(|(_, spot)| spot.address).or(self.state.place.address);
    }

    fn move_on_flame(&mut self, right: isize, down: isize) {
        let Some(tree) = self.tree() else { return };
        let (nodes, from) = (&tree.calls.nodes, tree.flame_cursor(&self.state.sites));
        let siblings = &nodes[tree.parents[from]].children;
        let to = match down {
            1.. => nodes[from].children.first(),
            ..0 => Some(&tree.parents[from]),
            0 => {
                let place = siblings.iter().position(|&node| node == from);
                place.and_then(|place| siblings.get(place.checked_add_signed(right)?))
            }
        };
        let key = tree.keys[to.copied().unwrap_or(from)];
        let leaves_root = tree.find(self.state.sites.flame_root) == from && down <= 0;
        let sites = &mut self.state.sites;
        sites.flame_root = sites.flame_root.map(|root| if leaves_root { key } else { root });
        sites.flame_cursor = Some(key);
    }

    fn move_in_log(&mut self, by: isize) {
        let (Some(entries), now) = (self.work.log.answer(), self.position()) else { return };
        let behind = entries.partition_point(|entry| entry.position <= now);
        let index = behind.saturating_add_signed(by - 1).min(entries.len().saturating_sub(1));
        if let Some(entry) = entries.get(index) {
            self.state.seek(Target::Position(entry.position));
        }
    }
}
