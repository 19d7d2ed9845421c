"""People, and what they and all else have spent."""

from kt_gateway.core.budgets.keys import TOTAL
from kt_gateway.core.budgets.report import Spender
from kt_gateway.core.budgets.wording import name_of
from kt_gateway.db.directory import Directory
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER
from kt_gateway.web.studio.page import PageContent, Query

_OTHERS = 10


async def show(call: ApiCall, query: Query) -> PageContent:
    services, skipped = call.services, BY_NUMBER.read(query) or 0
    directory, today = Directory(services.store.database), services.budgets.now.date()
    fetched = await directory.page(today, query.to_fetch, skipped)
    people, more = BY_NUMBER.cut(fetched, query, lambda _: skipped + query.limit)
    budget_keys = [TOTAL, *await directory.other_spenders(today, _OTHERS)]
    spent, caps = (
        await services.budgets.spending.of(budget_keys, today),
        services.settings.budgets.caps,
    )
    total, *others = [
        Spender(
            budget_key,
            await name_of(budget_key, services.people),
            spent[budget_key],
            caps(budget_key.scope),
        )
        for budget_key in budget_keys
    ]
    return PageContent(
        "people.html",
        people=people,
        query=query,
        more=more,
        caps=caps("per_user"),
        total=total,
        others=others,
    )
