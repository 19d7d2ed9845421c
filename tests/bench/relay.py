"""The floor: the two SDKs over aiohttp, with no storage, prompt, history or tools."""

import asyncio
import sys

import aiohttp
import openai
from telegram import Bot
from telegram.request import BaseRequest


class OverAiohttp(BaseRequest):
    read_timeout = 60

    async def initialize(self):
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def shutdown(self):
        await self.session.close()

    async def do_request(self, url, method, request_data=None, *_, **__):
        data = request_data.json_parameters if request_data else None
        async with self.session.request(method, url, data=data) as response:
            return response.status, await response.read()


async def main(telegram_url, token, model_url, key):
    client = openai.AsyncOpenAI(
        base_url=model_url, api_key=key, http_client=openai.DefaultAioHttpClient()
    )

    async def answer(message):
        asked = [{"role": "user", "content": message.text}]
        stream = await client.chat.completions.create(model="m", messages=asked, stream=True)
        parts = [chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices]
        await bot.send_message(message.chat_id, "".join(parts))

    requests = {"request": OverAiohttp(), "get_updates_request": OverAiohttp()}
    async with Bot(token, f"{telegram_url}/bot", **requests) as bot, asyncio.TaskGroup() as tasks:
        offset = None
        while True:
            for update in await bot.get_updates(offset, timeout=20):
                offset = update.update_id + 1
                tasks.create_task(answer(update.message))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
