"""Find credentials by where they stand: in a URL, or after a label. A password need not look like one."""

import re
from collections.abc import Iterator

from vocabx.corpus.chat import Span
from vocabx.corpus.copies import folded

# Chinese and Japanese put no space around an address or a password.
IN_WORD = r"[^\s\"`\u3000-\u9fff\uff00-\uffef]"
IN_URL = r"[^\s\"`<>\u3000-\u9fff\uff00-\uffef]"
URL_WORD = re.compile(rf"(?<!{IN_URL})(?={IN_URL}*:){IN_URL}++")
USER_AND_PASSWORD = re.compile(r"[^:]*+:[^@]*+@.")
DATABASE_SCHEME = re.compile(r"(?:postgres|postgresql|mysql|mariadb|mssql|mongodb|rediss?|amqps?)(?:\+\w+)?://|jdbc:")

PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|pwd|kennwort|wachtwoord|contrase[ñn]a|mot de passe|senha|пароль"
    r"|密码|密碼|パスワード|비밀번호|पासवर्ड|كلمة المرور"
)
KEY = (
    r"secret|credential|(?:api|access|private|auth|account|client|licen[cs]e|encryption|signing)[ _-]?key"
    r"|(?:api|access|auth|refresh|session|bot)[ _-]?token|authorization|cookie|identified(?= by ['\"])"
)
# In prose and within words these mean other things, so they count only where a value is assigned to them.
SHORT = r"(?:token|pass|pin|pw|otp|cvv|sig|signature)(?![a-z])|(?<=[?&])key"
LABEL = re.compile(rf"(?P<password>{PASSWORD})|(?P<key>{KEY})|(?<![a-z])(?:{SHORT})")
# Looking for these first is several times quicker than trying LABEL at every character.
LABEL_PARTS = (
    *("pass", "pw", "kennwort", "wachtwoord", "contrase", "senha", "secret", "credential", "key", "token"),
    *("authorization", "cookie", "identified", "pin", "otp", "cvv", "sig"),
)

QUOTED = "|".join(
    rf"(?<={opening})(?:\\.|[^{closing}\\\n]){{1,200}}+(?={closing})"
    for opening, closing in ('""', "''", "``", "“”", "‘’", "«»", "「」")
)
OPENING = r"[\s*]{0,20}+(?:\\{0,3}[\"'`“‘«「])?+"
REST_OF_LABEL = r"[a-z0-9_-]{0,30}+[\\\"'`\]*]{0,4}+"
SCHEME = r"(?:(?:bearer|basic|token) )?"
LIST_NUMBER = r"(?<=\n)1\. "  # as in "To reset your password:", and then the steps
PHRASE = r"\w++(?: \w++){1,5}(?=\.?\r?$)"  # several words that end their line
ASSIGNED = re.compile(
    rf"{REST_OF_LABEL}(?: ?\([^()\n]{{1,30}}\))?[ \t]{{0,20}}+(?:=>|[:=：]{{1,3}}|>|\||[は为是는])"
    rf"{OPENING}(?!{LIST_NUMBER})(?P<value>{QUOTED}|{PHRASE}|{SCHEME}{IN_WORD}++)",
    re.MULTILINE,
)
STATED = re.compile(
    r"s?(?: (?:for|of|to|on)(?: [\w.@'-]++){1,5}?)?"
    r"(?: (?:is|was|by|ist|lautet|es|est|é)(?: now| still)?| (?:has been |is |was )?(?:set|reset|changed) to):?(?=\s)"
    rf"{OPENING}(?P<value>{QUOTED}|{IN_WORD}++)"
)
QUOTED_NEXT = re.compile(rf"(?: to| as)? \\{{0,3}}[\"'`“‘«「](?P<value>{QUOTED})")
OPTION_VALUE = re.compile(rf"[a-z-]{{0,30}}+ (?P<value>{IN_WORD}++)")
# What is said about a password, as in "your password is incorrect".
PREDICATE = re.compile(
    r"(?:a|an|the|not|no|too|very|at|in|on|to|for|now|still|also|being|case-sensitive|correct|incorrect|wrong|valid"
    r"|invalid|strong|weak|safe|secure|missing|empty|required|expired|needed|used|stored|sent|set|reset|changed"
    r"|updated|created|saved|accepted|rejected|compromised|lost|forgotten|important|essential)\W*"
)
NEARBY_WORD = re.compile(rf"{IN_WORD}++")
NEARBY_CHARACTERS = 60  # from a label to the start of its password
LONGEST_PASSWORD = 100
UNLIKE_A_WORD = re.compile(r"[a-z][!#$%&*@^]?\d|\d[!#$%&*@^]?[a-z]{3}|[a-z][!#$%&*@^][a-z]")

# Each begins with plain characters, which lets `re` skip ahead to them.
IN_CONTEXT = tuple(
    re.compile(pattern)
    for pattern in (
        r"bearer (?P<value>(?=[\w.~+/=-]{0,200}[\d_=-])[\w.~+/=-]{6,})",
        r"curl [^\n]{0,300}?(?:-u|--user)[ =]?[\"']?(?P<value>[^\s:]{0,100}:[^\s\"']+)",
        r"mysql[^\n]{0,200}? -p(?P<value>\S+)",
        r"sshpass -p ?(?P<value>\S+)",
        r"private key-----(?P<value>(?:[^-]|-(?!----))++)",
    )
)


def credential_spans(original: str) -> Iterator[Span]:
    text = folded(original)
    if "@" in text or "://" in text or "jdbc:" in text:
        # All of the URL, since its user, host and database are private too.
        for word in URL_WORD.finditer(text):
            if USER_AND_PASSWORD.match(word[0]) or DATABASE_SCHEME.search(word[0]):
                yield word.span()
    for pattern in IN_CONTEXT:
        yield from (found.span("value") for found in pattern.finditer(text))
    if not text.isascii() or any(part in text for part in LABEL_PARTS):
        covered = 0  # so that a long word of many labels is read once
        for label in LABEL.finditer(text):
            if label.end() <= covered:
                continue
            for start, end in _values_after(label, text):
                covered = max(covered, end - NEARBY_CHARACTERS)
                yield start, end


def _values_after(label: re.Match[str], text: str) -> Iterator[Span]:
    position = label.end()
    if assigned := ASSIGNED.match(text, position):
        yield assigned.span("value")
        return
    if not (label["password"] or label["key"]):
        return
    stated = STATED.match(text, position)
    if stated and not PREDICATE.fullmatch(stated["value"]):
        yield stated.span("value")
    elif quoted := QUOTED_NEXT.match(text, position):
        yield quoted.span("value")
    elif text.endswith("--", 0, label.start()) and (option := OPTION_VALUE.match(text, position)):
        yield option.span("value")
    elif label["password"]:
        for word in NEARBY_WORD.finditer(text, position, position + NEARBY_CHARACTERS + LONGEST_PASSWORD):
            if word.start() > position + NEARBY_CHARACTERS:
                break
            if UNLIKE_A_WORD.search(word[0]):
                yield word.span()
