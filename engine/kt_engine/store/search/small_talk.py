"""Tells a greeting or a word of thanks from a message that is about something."""

import re
import unicodedata
from functools import cache

from kt_engine.store.search.query import has_subject
from kt_engine.store.search.terms import terms_of

_LONGEST = 200  # characters
# These count only when whole, since "morgen" or "meet" alone may be what a question is about.
_PHRASES = """
howdy, greetings, sup, gm, heya, what's up, whats up, nice to meet you, see you, see you later,
take care, doing well, hope, welcome, no problem, no worries, sounds good, how are things, have a
nice day, guten morgen, guten tag, guten abend, gute nacht, moin, servus, wie geht's, wie geht es
dir, vielen dank, danke schön, tschüss, buenos días, buenas tardes, buenas noches, buenas, qué tal,
cómo estás, muchas gracias, adiós, bonsoir, coucou, ça va, comment ça va, merci beaucoup, au revoir,
bom dia, boa tarde, boa noite, oi, tudo bem, obrigada, buongiorno, buonasera, come stai, hoi,
goedemorgen, bedankt, hej, tack, cześć, dzień dobry, dziękuję, merhaba, günaydın, teşekkürler, halo,
selamat pagi, terima kasih, xin chào, cảm ơn, доброе утро, добрый день, добрый вечер, как дела,
большое спасибо, привіт, дякую, مرحبا, السلام عليكم, صباح الخير, شكرا, שלום, תודה, नमस्ते, धन्यवाद,
สวัสดี, สวัสดีครับ, สวัสดีค่ะ, 你好, 您好, 你好吗, 你好呀, 嗨, 在吗, 大家好, 早上好, 下午好, 晚上好, 早安,
晚安, 谢谢, 谢谢你, 謝謝, 好的, 再见, こんにちは, こんばんは, おはよう, おはようございます,
ありがとう, ありがとうございます, お疲れ様です, 안녕, 안녕하세요, 감사합니다, 고마워
"""
_BEFORE_A_NAME = "hi|hello|hey|thanks|thank you|good (morning|afternoon|evening|night)"
_GREETS_BY_NAME = re.compile(rf"\A\W*({_BEFORE_A_NAME}),? @?\w+ ?([,!.]|\Z)", re.IGNORECASE)
_DRAWN_OUT = re.compile(r"([a-z])\1{2,}\b")  # heyyy


def is_small_talk(message: str) -> bool:
    if len(message) > _LONGEST:
        return False
    terms = _DRAWN_OUT.sub(r"\1", terms_of(_GREETS_BY_NAME.sub("", message.strip())))
    rest = _any_phrase().sub("", terms).split()
    return not has_subject(" ".join(term for term in rest if not _is_emoji(term)))


def _is_emoji(term: str) -> bool:
    return unicodedata.category(term[0]) == "So"


@cache
def _any_phrase() -> re.Pattern[str]:
    longest_first = sorted(map(terms_of, _PHRASES.split(",")), key=len, reverse=True)
    return re.compile(rf"(?<!\S)({'|'.join(longest_first)})(?!\S)")
