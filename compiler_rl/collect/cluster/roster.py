"""Which of a cluster's workers a run can use."""

import distributed

from compiler_rl import progress
from compiler_rl.collect.cluster import station


class Roster:
    def __init__(self, client: distributed.Client, terms: station.Terms) -> None:
        self.threads: dict[str, int] = {}  # Of each admitted worker, by address.
        self.refusals: dict[str, str] = {}
        self._client = client
        self._terms = terms

    async def refresh(self) -> bool:
        """Notes who came and went. Returns whether all the usable workers are new."""
        present = await self._client.nthreads()
        admitted = []
        if newcomers := [each for each in present if each not in {*self.threads, *self.refusals}]:
            admitted = await self._admit(newcomers)
            present = await self._client.nthreads()
        for address in self.threads.keys() - present.keys():
            progress.say(f"The worker at {address} has left. Its tasks run again elsewhere.")
        veterans = {address: present[address] for address in self.threads if address in present}
        self.threads = veterans | {each: present[each] for each in admitted if each in present}
        self.refusals = {each: text for each, text in self.refusals.items() if each in present}
        return bool(self.threads) and not veterans

    async def _admit(self, addresses: list[str]) -> list[str]:
        replies = await self._client.run(
            station.admit, self._terms, workers=addresses, on_error="return"
        )
        for address, reason in replies.items():
            if isinstance(reason, distributed.comm.CommClosedError):
                continue  # It is leaving, or else will be asked again.
            if isinstance(reason, ImportError):
                reason = f"{reason}. Install the run's version of compiler-rl on the worker"
            if reason is not None:
                name = await self._name(address)
                self.refusals[address] = f"The worker {name} is refused: {reason}."
                progress.say(self.refusals[address])
        return [address for address, reason in replies.items() if reason is None]

    async def _name(self, address: str) -> str:
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        name = workers.get(address, {}).get("name", address)
        return f"at {address}" if name == address else f"{name} at {address}"
