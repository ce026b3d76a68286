package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;

/** A sound file asks for something that Corten lacks. */
public final class UnsupportedSettingException extends MalformedModelException {

    private static final long serialVersionUID = 1L;

    public UnsupportedSettingException(String message) {
        super(message);
    }
}
