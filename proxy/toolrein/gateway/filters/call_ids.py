"""Sends the upstream, for each call id that toolrein made, one in the form that its model demands."""

from toolrein.dialects.call_ids import TakesUpstreamIds, UpstreamIds
from toolrein.gateway.flow import Filter


class CallIds(Filter):
    async def request(self) -> None:
        request = self.flow.request
        ours = {
            call_id: call.context.replaced_id
            for call_id, call in self.flow.session.released.items()
            if call.context.replaced_id is not None
        }
        if ours and isinstance(request, TakesUpstreamIds):
            request.use_ids(UpstreamIds(ours, f"{request.model} {self.flow.target.server}"))
