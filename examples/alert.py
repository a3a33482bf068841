"""Has Prefect post each new critical finding to a webhook: `python alert.py URL`.

Run it once, with PREFECT_API_URL set to the address of Prefect's UI plus /api. Any other notification
block fits in the webhook's place.
"""

import sys

from prefect.automations import Automation, EventTrigger, SendNotification
from prefect.blocks.notifications import CustomWebhookNotificationBlock

chat = CustomWebhookNotificationBlock(name="chat", url=sys.argv[1], json_data={"text": "{{body}}"})
Automation(
    name="Critical finding",
    trigger=EventTrigger(
        expect={"runlake.finding.critical"}, for_each={"prefect.resource.id", "runlake.check"}
    ),
    actions=[
        SendNotification(
            block_document_id=chat.save("chat", overwrite=True),
            body="{{ event.payload.name }}: {{ event.payload.evidence }}",
        )
    ],
).create()
