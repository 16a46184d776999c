"""Reading a report's page without a browser."""

import json
import re


def page_data(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html, re.S)[1])
