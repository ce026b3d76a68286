package dev.corten.models.internal;

import ai.djl.MalformedModelException;

/** A sound file asks for something that Corten lacks. */
final class UnsupportedSettingException extends MalformedModelException {

    private static final long serialVersionUID = 1L;

    UnsupportedSettingException(String message) {
        super(message);
    }
}
